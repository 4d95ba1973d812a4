/* Hands each patch and each visit to the step that the job's phase calls for. */
#include "select_tpuslice/attempt/recovery.h"

#include "select_tpuslice/attempt/move.h"
#include "select_tpuslice/attempt/restart.h"
#include "select_tpuslice/attempt/start.h"
#include "select_tpuslice/attempt/stop.h"
#include "select_tpuslice/attempt/timer.h"
#include "select_tpuslice/state/allocations.h"
#include "select_tpuslice/state/job.h"

void tpu_recovery_job_seen(job_record_t *job)
{
	const struct tpu_job_record *record = tpu_job_peek(job);
	const struct tpu_attempt *attempt = record ? tpu_history_back(&record->history, 0) : NULL;

	if (attempt &&
	    (!attempt->end || IS_JOB_COMPLETING(job) || record->recovery.phase != TPU_PHASE_STEADY))
		tpu_timer_set(job->job_id, 0);
}

static bool apply_post_mortem(struct tpu_case *self, const struct tpu_patch *patch)
{
	if (!IS_JOB_PENDING(self->job) || self->attempt->ending != TPU_ENDING_FAILED)
		return false;
	self->attempt->ending = patch->ending;
	tpu_copy(self->attempt->detail, sizeof(self->attempt->detail), patch->detail);
	tpu_stop_kill_steps(self);
	tpu_restart_prepare(self);
	tpu_case_store(self);
	tpu_timer_set(self->job->job_id, 0);
	return true;
}

static bool apply_script_ended(struct tpu_case *self)
{
	struct tpu_recovery *recovery = &self->record.recovery;

	if (recovery->phase != TPU_PHASE_DOOMED)
		return false;
	recovery->due = MIN(recovery->due, self->now);
	tpu_case_store(self);
	tpu_timer_set(self->job->job_id, 0);
	return true;
}

static bool apply(struct tpu_case *self, const struct tpu_patch *patch)
{
	const struct tpu_recovery *recovery = &self->record.recovery;
	bool doomed = recovery->phase == TPU_PHASE_DOOMED;

	if (patch->restart_count != self->attempt->restart_count)
		return false;
	if (patch->post_mortem)
		return patch->ending && apply_post_mortem(self, patch);
	if (patch->script_ended)
		return apply_script_ended(self);
	if (!tpu_job_holds_hosts(self->job) || (doomed && !patch->ending))
		return false;
	if (!patch->ending)
		tpu_start_confirm(self);
	else if (!doomed || recovery->due > self->now ||
		 (patch->dead_hosts[0] && !recovery->dead_hosts))
		tpu_timer_set(self->job->job_id,
			      tpu_stop_doom(self, patch->ending, patch->detail, patch->dead_hosts));
	return true;
}

int tpu_recovery_patch(job_record_t *job, const struct tpu_patch *patch, uint32_t uid)
{
	struct tpu_case self;
	bool applied;

	if (!validate_slurm_user(uid))
		return ESLURM_ACCESS_DENIED;
	if (!tpu_case_open(&self, job))
		return ESLURM_ALREADY_DONE;
	applied = apply(&self, patch);
	tpu_case_close(&self);
	return applied ? SLURM_SUCCESS : ESLURM_ALREADY_DONE;
}

static int64_t visit(struct tpu_case *self)
{
	enum tpu_phase phase = self->record.recovery.phase;

	if (tpu_job_holds_hosts(self->job)) {
		if (phase == TPU_PHASE_DOOMED)
			return tpu_stop_visit(self);
		return self->attempt->ready ? tpu_move_visit(self) : tpu_start_visit(self);
	}
	if (phase != TPU_PHASE_STEADY)
		return tpu_restart_visit(self);
	if (tpu_job_is_deforming(self->job, self->now))
		return tpu_cleanup_poll_ms(self);
	/* Slurm's kill of a cancelled job's prolog can hit the epilog that it starts next. */
	if (self->record.recovery.epilog_in_doubt && IS_JOB_FINISHED(self->job) &&
	    !self->job->epilog_running) {
		self->record.recovery.epilog_in_doubt = false;
		tpu_case_store(self);
		epilog_slurmctld(self->job);
		return 0;
	}
	/* Slurm thinks that these hosts have long been free, and would not look again. */
	schedule(false);
	return TPU_NO_VISIT;
}

int64_t tpu_recovery_visit(job_record_t *job)
{
	struct tpu_case self;
	int64_t delay_ms;

	if (!tpu_case_open(&self, job))
		return TPU_NO_VISIT;
	delay_ms = visit(&self);
	tpu_case_close(&self);
	return delay_ms;
}
