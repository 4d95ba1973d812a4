/*
 * Gives slices what is left of the head's time limit. Raising that of a running job takes an admin,
 * so the watcher does it.
 */
#pragma once

#include "tools/tpuslice/elastic/submit.h"

struct tpu_time_limit {
	uint32_t max_minutes;  /* of the slices' partition; 0 for none */
	uint32_t checkpoint_s; /* CheckpointTime */
	time_t followed_end;   /* the head's, at the last update */
	int64_t due_ms;
};

/* For a job that is submitted now; 0 for none. */
uint32_t tpu_time_limit_left(const struct tpu_time_limit *limit, const struct tpu_job *head);

/* Updates the pending jobs of the head, and shortens those that run for too long. */
enum tpu_status tpu_time_limit_follow(struct tpu_time_limit *limit,
				      const struct tpu_slice_order *order,
				      const struct tpu_jobs *jobs, struct tpu_error *err);

/* Whether the command must be told now, to have saved by the limit. */
bool tpu_time_limit_is_near(const struct tpu_time_limit *limit, const struct tpu_job *head);
