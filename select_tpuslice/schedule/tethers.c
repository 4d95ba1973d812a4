#include "select_tpuslice/schedule/tethers.h"

#include <signal.h>
#include <stdatomic.h>

#include "lib/base/clock.h"
#include "lib/model/record/tether.h"
#include "select_tpuslice/attempt/timer.h"
#include "select_tpuslice/slurm/slurm.h"

#define INTERVAL_MS 1000
/* Slurm makes a job's record some time after job_submit, so one empty sweep proves nothing. */
#define LINGER_MS 60000

struct sweep {
	uint32_t *orphans;
	size_t n_orphans;
	bool any_tethered;
};

static atomic_bool is_newly_wanted;

void tpu_tethers_wanted(void)
{
	if (!atomic_exchange(&is_newly_wanted, true))
		tpu_timer_set(TPU_TETHERED_JOBS, 0);
}

/* Another user's job counts as ended, so that a comment cannot be used to watch it. */
static bool head_lives(const job_record_t *job, struct tpu_tether tether)
{
	const job_record_t *head = find_job_record(tether.job_id);

	return head && head->user_id == job->user_id && head->restart_cnt == tether.restart_count &&
	       (IS_JOB_RUNNING(head) || IS_JOB_SUSPENDED(head));
}

static int inspect(void *item, void *argument)
{
	const job_record_t *job = item;
	struct sweep *sweep = argument;
	struct tpu_tether tether;

	/* A job that is still completing may yet be requeued by its epilog. */
	if (IS_JOB_COMPLETED(job) || !tpu_tether_parse(job->comment, &tether))
		return 0;
	sweep->any_tethered = true;
	if (!IS_JOB_FINISHED(job) && !head_lives(job, tether)) {
		xrecalloc(sweep->orphans, sweep->n_orphans + 1, sizeof(*sweep->orphans));
		sweep->orphans[sweep->n_orphans++] = job->job_id;
	}
	return 0;
}

int64_t tpu_tethers_sweep(void)
{
	static int64_t last_needed_ms;
	struct sweep sweep = { 0 };

	/* Cancelling walks the job list too, so it waits until this walk has let go of it. */
	list_for_each(job_list, inspect, &sweep);
	for (size_t i = 0; i < sweep.n_orphans; i++) {
		job_record_t *job = find_job_record(sweep.orphans[i]);

		if (job && job_signal(job, SIGKILL, 0, job->user_id, false) == SLURM_SUCCESS)
			info("tpuslice: job %u: cancelled, since its head has ended",
			     sweep.orphans[i]);
	}
	xfree(sweep.orphans);
	if (atomic_exchange(&is_newly_wanted, false) || sweep.any_tethered)
		last_needed_ms = tpu_now_ms();
	return tpu_now_ms() - last_needed_ms < LINGER_MS ? INTERVAL_MS : TPU_NO_VISIT;
}
