/* One job, as the steps of recovery see it. */
#pragma once

#include "lib/model/record/job.h"
#include "select_tpuslice/slurm/recovery.h"
#include "select_tpuslice/state/cluster.h"

struct tpu_case {
	job_record_t *job;
	struct tpu_cluster *cluster;
	struct tpu_job_record record;
	struct tpu_attempt *attempt; /* the latest, within record */
	time_t now;
};

/* False if the job has never had slices. Otherwise the caller closes it. */
bool tpu_case_open(struct tpu_case *self, job_record_t *job);
void tpu_case_close(struct tpu_case *self);

/* Store before a call into Slurm that can end the job, and not after: its hooks write too. */
void tpu_case_store(struct tpu_case *self);

/* Keeps these nodes, if there are any, for the job's next attempt; NULL gives them up. */
void tpu_case_hold(struct tpu_case *self, bitstr_t *nodes, time_t until);

/* Sets the job's SystemComment, or with NULL clears it, unless the site has written there. */
void tpu_job_comment(job_record_t *job, const char *text);

/* Shows a line to the job's srun or salloc, or in a running batch job's output. */
void tpu_job_tell(job_record_t *job, const char *format, ...) TPU_PRINTF(2);

bool tpu_job_may_requeue(const job_record_t *job);

/* A heterogeneous job ends and restarts as a whole. Any other job is its own only component. */
job_record_t *tpu_job_leader(job_record_t *job);
void tpu_job_for_each_component(job_record_t *job, ListForF call, void *argument);
