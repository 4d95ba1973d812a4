/*
 * Submits heads and slices. This alone goes through sbatch instead of libslurm, so that the site's
 * client-side plugins apply and the user can give any of its options.
 */
#pragma once

#include "lib/client/job.h"
#include "lib/model/record/tether.h"
#include "tools/tpuslice/elastic/options.h"

/* What the slices of one head share. */
struct tpu_slice_order {
	const struct tpu_elastic_options *options;
	const char *worker;         /* a shell command */
	const char *exports;        /* more words for the `export` before it, or NULL */
	const struct tpu_job *head; /* NULL before there is one */
	struct tpu_tether tether;
	uint32_t minutes; /* the time limit of a new job; 0 for the partition's */
	uint32_t gate_id; /* the job that new slices wait for; 0 for none */
};

/* Appends an `exec srun` of a task on each of hosts, which is a slice's whole job or the head's
 * node. */
void tpu_submit_begin_step(struct tpu_text *line, const char *variables, uint32_t job_id,
			   const char *hosts);

enum tpu_status tpu_submit_slice(const struct tpu_slice_order *order, uint32_t id, uint32_t *job_id,
				 struct tpu_error *err);

/* Held. See lib/reconcile/gate.h. */
enum tpu_status tpu_submit_gate(const struct tpu_slice_order *order, uint32_t n_slices,
				uint32_t *job_id, struct tpu_error *err);

/*
 * Learns whether slurmctld takes that many such slices at once, and what it makes of them, from a
 * held job that is cancelled at once. The caller clears job after TPU_OK.
 */
enum tpu_status tpu_submit_trial(const struct tpu_slice_order *order, uint32_t n_slices,
				 struct tpu_job *job, struct tpu_error *err);

/* Becomes the sbatch that submits this command line as a job. Returns only to fail. */
enum tpu_exit tpu_submit_head(const struct tpu_elastic_options *options, const char *own_file);
