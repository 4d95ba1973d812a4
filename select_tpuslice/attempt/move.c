#include "select_tpuslice/attempt/move.h"

#include "lib/policy/recovery/sizes.h"
#include "select_tpuslice/attempt/executor.h"
#include "select_tpuslice/attempt/facts.h"
#include "select_tpuslice/attempt/trial.h"
#include "select_tpuslice/state/cluster.h"

static bool has_slices_to_form(const struct tpu_job_record *record)
{
	for (uint32_t i = 0; i < record->next.grant.n_slices; i++)
		if (!tpu_grant_names(&record->grant, record->next.grant.slices[i].name.text))
			return true;
	return false;
}

bool tpu_move_advance(job_record_t *job, struct tpu_job_record *record,
		      const struct tpu_event *event)
{
	const struct tpu_config *config = tpu_cluster()->config;
	const struct tpu_patch *patch = event->patch;
	struct tpu_next *next = &record->next;
	time_t now = time(NULL);
	bool is_planned = tpu_move_is_planned(record, now);

	if (!IS_JOB_RUNNING(job) || IS_JOB_CONFIGURING(job) || !tpu_job_may_requeue(job) ||
	    record->recovery.phase != TPU_PHASE_RUNNING ||
	    (patch->stage != TPU_MOVE_ABANDONED && tpu_job_is_told_to_end(job, record, now)))
		return false;
	if (patch->stage == TPU_MOVE_FORCED) {
		if (!is_planned)
			tpu_trial_claim_move(job, record, patch, now);
	} else if (patch->stage == TPU_MOVE_ASKED
			   ? is_planned || !tpu_trial_claim_move(job, record, patch, now)
			   : !is_planned) {
		return false;
	}
	if (patch->stage == TPU_MOVE_ABANDONED) {
		tpu_job_record_drop_claim(record);
	} else if (patch->stage == TPU_MOVE_ASKED && has_slices_to_form(record)) {
		next->cause = patch->cause;
		tpu_copy(next->detail, sizeof(next->detail), patch->detail);
		tpu_copy(next->suspects, sizeof(next->suspects), patch->suspects);
	} else {
		*next = (struct tpu_next){ .grant = next->grant };
		record->claim.until =
			tpu_recovery_claim_until(config, now + config->checkpoint_time_s);
		return tpu_attempt_execute(job, record, event);
	}
	tpu_attempt_store(job, record);
	return true;
}
