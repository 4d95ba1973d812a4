#include "tools/tpuslice/elastic/time_limit.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/client/update.h"

/* While the head's end stands. A site's filter may undo each update. */
#define FOLLOW_MS 20000
/* The time to save is at most this part of the limit. */
#define SAVING_DIVISOR 4
/* With less left than this part of that time, Slurm's own signal would come during the save. */
#define LATE_DIVISOR 2

static uint32_t minutes_between(time_t start, time_t end)
{
	return end > start ? (uint32_t)((end - start + 59) / 60) : 1;
}

uint32_t tpu_time_limit_left(const struct tpu_time_limit *limit, const struct tpu_job *head)
{
	uint32_t minutes =
		MIN(minutes_between(time(NULL), head->end_time), head->time_limit_minutes);

	return limit->max_minutes ? MIN(minutes, limit->max_minutes) : minutes;
}

static bool sets_own_limit(const char *options)
{
	return options && (strstr(options, "--time=") || strstr(options, "--time ") ||
			   tpu_starts_with(options, "-t") || strstr(options, " -t"));
}

/* 0 to leave it as it is. */
static uint32_t wanted_minutes(const struct tpu_time_limit *limit,
			       const struct tpu_slice_order *order, const struct tpu_job *job)
{
	time_t saved = order->head->end_time + limit->checkpoint_s;
	uint32_t minutes = job->time_limit_minutes;

	if (job->state == TPU_JOB_PENDING && !job->completing)
		return sets_own_limit(order->options->slice_options) ? 0 : order->minutes;
	if (job->state != TPU_JOB_RUNNING || job->configuring || job->preempted)
		return 0;
	if (!minutes)
		return minutes_between(job->start_time, saved);
	/* Counted from its end, since it may have been suspended. */
	return job->end_time > saved && (job->end_time - saved) / 60 < minutes
		       ? minutes - (uint32_t)((job->end_time - saved) / 60)
		       : 0;
}

enum tpu_status tpu_time_limit_follow(struct tpu_time_limit *limit,
				      const struct tpu_slice_order *order,
				      const struct tpu_jobs *jobs, struct tpu_error *err)
{
	if (limit->followed_end == order->head->end_time && tpu_now_ms() < limit->due_ms)
		return TPU_OK;
	limit->followed_end = order->head->end_time;
	limit->due_ms = tpu_now_ms() + FOLLOW_MS;
	for (size_t i = 0; order->head->time_limit_minutes && i < jobs->count; i++) {
		const struct tpu_job *job = &jobs->items[i];
		uint32_t minutes = tpu_tether_word(job->comment, order->tether)
					   ? wanted_minutes(limit, order, job)
					   : 0;

		if (minutes && minutes != job->time_limit_minutes &&
		    tpu_job_set_time_limit(job->id, minutes, err))
			return err->code;
	}
	return TPU_OK;
}

bool tpu_time_limit_is_near(const struct tpu_time_limit *limit, const struct tpu_job *head)
{
	time_t saving_s = MIN((time_t)limit->checkpoint_s,
			      (time_t)head->time_limit_minutes * 60 / SAVING_DIVISOR);
	time_t left_s = head->end_time - time(NULL);

	return saving_s && left_s <= saving_s && left_s >= saving_s / LATE_DIVISOR;
}
