#include "select_tpuslice/attempt/restart.h"

#include "lib/policy/recovery/sizes.h"
#include "lib/policy/recovery/story.h"
#include "select_tpuslice/attempt/stop.h"
#include "select_tpuslice/schedule/trial.h"
#include "select_tpuslice/slurm/resize.h"
#include "select_tpuslice/state/job.h"

/* Above what any priority plugin computes. */
#define FIRST_PRIORITY 0xffffff00
/* From Slurm's SIGTERM to our SIGKILL. */
#define SCRIPT_GRACE_S 2
#define SLOW_CLEANUP_S 10
#define WAITING_POLL_MS 500
#define HELD_POLL_MS 5000

static void put_first(job_record_t *job, struct tpu_recovery *recovery)
{
	if (!recovery->own_priority) {
		recovery->own_priority = job->priority;
		recovery->own_priority_fixed = job->direct_set_prio;
	}
	if (job->priority) {
		job->priority = FIRST_PRIORITY;
		job->direct_set_prio = 1;
	}
}

static void put_back(job_record_t *job, struct tpu_recovery *recovery)
{
	if (recovery->own_priority && job->priority == FIRST_PRIORITY) {
		job->priority = recovery->own_priority;
		job->direct_set_prio = recovery->own_priority_fixed;
	}
	recovery->own_priority = 0;
	recovery->own_priority_fixed = false;
}

/* What is left of a broken slice, or of a super-slice's broken cube, is better used by others. */
static void hold_survivors(struct tpu_case *self)
{
	const struct tpu_node_map *map = self->cluster->nodes;
	uint32_t unit = MIN(tpu_shape_hosts(self->attempt->shape, self->record.chips_per_host),
			    TPU_CUBE_HOSTS);
	bitstr_t *survivors = bit_alloc(node_record_count);

	for (uint32_t cube = 0; self->job->node_bitmap && cube < map->inventory->n_cubes; cube++) {
		uint16_t sound = tpu_cube_mask_of_nodes(map, cube, self->job->node_bitmap) &
				 tpu_cube_mask_of_nodes(map, cube, avail_node_bitmap);

		tpu_for_each_place(place, sound) {
			uint16_t run = tpu_run_mask(place - place % unit, unit);

			if ((sound & run) == run)
				bit_set(survivors,
					map->node_of_host[cube * TPU_CUBE_HOSTS + place]);
		}
	}
	tpu_case_hold(self, survivors, tpu_recovery_hold_until(self->cluster->config, self->now));
	FREE_NULL_BITMAP(survivors);
}

void tpu_restart_prepare(struct tpu_case *self)
{
	struct tpu_recovery *recovery = &self->record.recovery;
	job_record_t *leader = tpu_job_leader(self->job);

	free(recovery->dead_hosts);
	recovery->dead_hosts = NULL;
	recovery->warning = TPU_WARNING_NONE;
	recovery->unsent = recovery->killed = false;
	recovery->phase = TPU_PHASE_ENDED;
	recovery->due = self->now + SCRIPT_GRACE_S;
	if (!tpu_job_may_requeue(leader))
		return;
	/* The one is for the script's output, the other for that of its steps. */
	leader->details->open_mode = OPEN_MODE_APPEND;
	tpu_job_setenv(leader, "SLURM_OPEN_MODE", "a");
	put_first(self->job, recovery);
	/* A job that moves has had its new hosts held since it was warned. */
	if (self->attempt->ending <= TPU_ENDING_SPOT)
		hold_survivors(self);
}

void tpu_restart_settle(job_record_t *job, struct tpu_job_record *record)
{
	put_back(job, &record->recovery);
	free(record->recovery.dead_hosts);
	free(record->hold.hosts);
	record->recovery = (struct tpu_recovery){ .n_in_a_row = record->recovery.n_in_a_row };
	record->hold = (struct tpu_hold){ 0 };
}

int64_t tpu_cleanup_poll_ms(const struct tpu_case *self)
{
	return MIN(MAX(self->now - self->attempt->end, 0) * 10, 1000);
}

static time_t earliest_start(struct tpu_target target, void *self)
{
	return tpu_trial_start(self, target);
}

static bool has_run(const struct tpu_history *history)
{
	for (uint32_t i = 0; i < history->count; i++)
		if (history->attempts[i].ready)
			return true;
	return false;
}

/* Returns whether the target has changed. */
static bool choose_target(struct tpu_case *self)
{
	const struct tpu_config *config = self->cluster->config;
	struct tpu_job_record *record = &self->record;
	struct tpu_sizes sizes =
		tpu_sizes_of(&record->request, &config->default_fallback, record->chips_per_host);
	struct tpu_size_query query = {
		.last_shape = self->attempt->shape,
		/* Hosts in another job's epilog are as good as free. */
		.now = self->now + 1,
		.fall_back_at = self->attempt->end + config->fallback_after_s,
		.earliest_start = earliest_start,
		.context = self,
	};
	struct tpu_target target;

	if (sizes.n_targets == 1 || !has_run(&record->history))
		return false;
	target = tpu_sizes_choose(&sizes, &query);
	if (tpu_target_equal(target, record->target))
		return false;
	info("tpuslice: job %u: now waits for %s instead of %s", self->job->job_id,
	     tpu_shape_name(target.shape).text, tpu_shape_name(record->target.shape).text);
	record->target = target;
	tpu_job_resize(self->job, record);
	return true;
}

static int64_t visit_waiting(struct tpu_case *self)
{
	bool hold_ends = self->record.hold.hosts &&
			 (self->record.hold.until <= self->now || !self->job->priority);

	if (hold_ends)
		tpu_case_hold(self, NULL, 0);
	if (choose_target(self) || hold_ends) {
		tpu_case_store(self);
		schedule(false);
	}
	return self->job->priority ? WAITING_POLL_MS : HELD_POLL_MS;
}

static int note_completing(void *job, void *completing)
{
	*(bool *)completing |= IS_JOB_COMPLETING(((job_record_t *)job)) != 0;
	return 0;
}

static int lift_requeue_delay(void *component, void *now)
{
	job_record_t *job = component;

	if (job->details)
		job->details->begin_time = *(time_t *)now;
	if (job->state_reason == WAIT_TIME)
		job->state_reason = WAIT_NO_REASON;
	return 0;
}

static void hold_job(struct tpu_case *self, uint32_t n_faults)
{
	job_record_t *job = self->job;
	char why[TPU_ERROR_MAX];

	snprintf(why, sizeof(why), "held after %u faults in a row, the last: %s", n_faults,
		 tpu_attempt_why(self->attempt));
	info("tpuslice: job %u: %s", job->job_id, why);
	put_back(job, &self->record.recovery);
	job->priority = 0;
	job->state_reason = WAIT_HELD_USER;
	xfree(job->state_desc);
	job->state_desc = xstrdup_printf("tpuslice: %s", why);
	tpu_job_comment(job, why);
}

/* Slurm holds a job whose node prolog failed, but here the host is to blame and is drained. */
static void release_after_failed_check(job_record_t *job)
{
	if (job->priority || !xstrstr(job->state_desc, "launch failed requeued held"))
		return;
	job->priority = FIRST_PRIORITY;
	job->state_reason = WAIT_NO_REASON;
	xfree(job->state_desc);
}

/*
 * slurmd refuses a launch in the second in which it was told to end the job. It is told as the
 * attempt ends, and again now and then while clean-up drags on, which ends at submit_time.
 */
static bool launch_would_be_refused(const struct tpu_case *self)
{
	time_t cleaned_up = self->job->details->submit_time;
	time_t told =
		cleaned_up - self->attempt->end > SLOW_CLEANUP_S ? cleaned_up : self->attempt->end;

	return self->now <= told;
}

static int64_t requeue_first(struct tpu_case *self)
{
	struct tpu_recovery *recovery = &self->record.recovery;
	struct tpu_verdict verdict =
		tpu_recovery_judge(self->cluster->config, self->attempt, recovery->n_in_a_row);

	if (launch_would_be_refused(self) ||
	    (!verdict.hold && self->now < self->attempt->end + verdict.delay_s))
		return tpu_cleanup_poll_ms(self);
	tpu_job_for_each_component(self->job, lift_requeue_delay, &self->now);
	release_after_failed_check(self->job);
	recovery->phase = TPU_PHASE_WAITING;
	recovery->due = 0;
	recovery->n_in_a_row = verdict.hold ? 0 : verdict.n_in_a_row;
	if (verdict.hold)
		hold_job(self, verdict.n_in_a_row);
	else
		info("tpuslice: job %u: requeued: %s", self->job->job_id,
		     tpu_attempt_why(self->attempt));
	choose_target(self);
	tpu_case_store(self);
	schedule(false);
	return WAITING_POLL_MS;
}

/* The script's end is reported before the requeue if its host could not ask slurmctld. */
static bool exited_early(const struct tpu_case *self)
{
	const job_record_t *job = self->job;

	return IS_JOB_NODE_FAILED(job) && tpu_job_may_requeue(job) &&
	       job->restart_cnt == self->attempt->restart_count;
}

int64_t tpu_restart_visit(struct tpu_case *self)
{
	struct tpu_recovery *recovery = &self->record.recovery;
	bool completing = false;

	if (exited_early(self))
		tpu_slurm_requeue(tpu_job_leader(self->job));
	tpu_job_for_each_component(self->job, note_completing, &completing);
	if (completing && recovery->due && self->now >= recovery->due) {
		tpu_stop_kill_script(self);
		recovery->due = 0;
		tpu_case_store(self);
	}
	if (!IS_JOB_PENDING(self->job) && (!completing || !recovery->due)) {
		tpu_restart_settle(self->job, &self->record);
		tpu_case_store(self);
		return 0;
	}
	if (completing)
		return tpu_cleanup_poll_ms(self);
	return recovery->phase == TPU_PHASE_ENDED ? requeue_first(self) : visit_waiting(self);
}
