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
};

/* Appends an `env` that hides the head's job from the command that follows. */
void tpu_submit_begin_outside(struct tpu_text *line);

enum tpu_status tpu_submit_slice(const struct tpu_slice_order *order, uint32_t id, uint32_t *job_id,
				 struct tpu_error *err);

/*
 * Learns whether slurmctld takes such a slice, and what it makes of it, from a held job that is
 * cancelled at once. The caller clears job after TPU_OK.
 */
enum tpu_status tpu_submit_trial(const struct tpu_slice_order *order, struct tpu_job *job,
				 struct tpu_error *err);

/* Becomes the sbatch that submits this command line as a job. Returns only to fail. */
enum tpu_exit tpu_submit_head(const struct tpu_elastic_options *options, const char *own_file);
