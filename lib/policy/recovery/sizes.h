/* What happens to a job after a fault. Pure decisions, for the controller and the simulator. */
#pragma once

#include "lib/model/config/config.h"
#include "lib/model/record/job.h"
#include "lib/policy/placement/board.h"

/* The shapes of the request, then its fallbacks, largest first. */
struct tpu_sizes {
	struct tpu_target targets[TPU_MAX_SHAPES + TPU_MAX_FALLBACKS];
	uint32_t n_targets;
};

struct tpu_sizes tpu_sizes_of(const struct tpu_request *request,
			      const struct tpu_fallback *site_default, uint32_t chips_per_host);

/*
 * A job that recovers comes first and may use spares, so a range gets no more than met the fault:
 * this drops the shapes above both the last one and the smallest that was asked for.
 */
void tpu_sizes_cap(struct tpu_sizes *sizes, const struct tpu_request *request,
		   struct tpu_shape last);

struct tpu_size_query {
	struct tpu_shape last_shape; /* of the attempt that ended */
	time_t now;
	time_t fall_back_at;
	/* When the job could start on a target: now or before, later, or TPU_FOREVER. */
	time_t (*earliest_start)(struct tpu_target target, void *context);
	void *context;
};

/*
 * The largest size that fits now, but none below the last shape while that can still be had by
 * fall_back_at. If nothing fits, the size that will first. Ask again until the job has started.
 */
struct tpu_target tpu_sizes_choose(const struct tpu_sizes *sizes,
				   const struct tpu_size_query *query);

/* What a job with --tpu-regrow would leave its grant for; false if it has all that it asked for. */
bool tpu_regrow_target(const struct tpu_request *request, struct tpu_shape shape, uint32_t n_slices,
		       struct tpu_target *target);

/* What a running job would move to for a cause that has TPU_MOVES; false if it need not. */
bool tpu_move_target(const struct tpu_job_record *record, enum tpu_cause cause,
		     struct tpu_target *target);

struct tpu_verdict {
	uint32_t n_in_a_row;
	bool hold;
	uint32_t delay_s; /* before the restart */
};

/* For an attempt that has ended with a cause that restarts, after n_in_a_row earlier faults. */
struct tpu_verdict tpu_recovery_judge(const struct tpu_config *config,
				      const struct tpu_attempt *attempt, uint32_t n_in_a_row);

/* Until when hosts are kept for a job whose attempt ends at end. */
time_t tpu_recovery_claim_until(const struct tpu_config *config, time_t end);

/* What a planned restart is taken to cost a job: the time to save, and to get going again. */
static inline time_t tpu_restart_cost_s(const struct tpu_config *config)
{
	return (time_t)config->checkpoint_time_s + config->progress_time_s;
}
