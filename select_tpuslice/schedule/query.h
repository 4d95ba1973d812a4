/* A Slurm job as a question for placement. Needs the job write lock. */
#pragma once

#include "lib/model/record/job.h"
#include "lib/policy/placement/place.h"
#include "select_tpuslice/state/cluster.h"

/* The query borrows the cluster's scratch masks `allowed` and `required`. */
struct tpu_query tpu_job_query(struct tpu_cluster *cluster, job_record_t *job,
			       const struct tpu_job_record *record, bitstr_t *nodes, time_t now);

/*
 * The nodes of the job's partitions that its features, --exclude and reservations leave to it if it
 * starts now. The caller frees them.
 */
bitstr_t *tpu_job_unreserved_nodes(job_record_t *job);
