#include "select_tpuslice/attempt/events.h"

#include "select_tpuslice/attempt/executor.h"
#include "select_tpuslice/attempt/facts.h"
#include "select_tpuslice/attempt/journal.h"
#include "select_tpuslice/attempt/move.h"
#include "select_tpuslice/attempt/trial.h"
#include "select_tpuslice/slurm/endings.h"
#include "select_tpuslice/slurm/jobs.h"
#include "select_tpuslice/state/job.h"
#include "select_tpuslice/timer.h"

/* False if the job has never had slices. Otherwise the caller clears the record. */
static bool open_attempt(const job_record_t *job, struct tpu_job_record *record)
{
	if (!tpu_attempt_open(job, record))
		return false;
	if (record->history.count)
		return true;
	tpu_job_record_clear(record);
	return false;
}

bool tpu_attempt_is_forming(const job_record_t *job)
{
	const struct tpu_attempt *attempt;
	struct tpu_job_record record;
	bool forming;

	/*
	 * Not through the cache, which is for holders of the write lock, nor tpu_attempt_open: the
	 * job must also wait while there is no configuration.
	 */
	if (!IS_JOB_CONFIGURING(job) || !tpu_prolog_will_report(job) ||
	    tpu_job_record_read(job->admin_comment, &record, NULL) != TPU_OK)
		return false;
	attempt = tpu_history_back(&record.history, 0);
	/* A slurmctld that is shutting down would mark the job as started and drop its launch. */
	forming = attempt && (!attempt->ready || slurmctld_config.shutdown_time);
	if (!forming && !job->details->prolog_running)
		tpu_journal_add_launch(job, &record);
	tpu_job_record_clear(&record);
	return forming;
}

void tpu_attempt_ended(job_record_t *job)
{
	struct tpu_job_record record;
	struct tpu_line detail;
	struct tpu_event event;
	bool is_news;

	if (!open_attempt(job, &record))
		return;
	tpu_slurm_correct_exclusive_counts(job);
	tpu_slurm_skip_dead_nodes(job);
	event = tpu_ending_of(job, tpu_history_back(&record.history, 0), &detail);
	is_news = !tpu_history_back(&record.history, 0)->end;
	if (tpu_attempt_execute(job, &record, &event) && is_news)
		tpu_slurm_account_end_again(job);
	tpu_job_record_clear(&record);
}

void tpu_attempt_seen(job_record_t *job)
{
	const struct tpu_job_record *record = tpu_job_peek(job);

	if (record && (record->recovery.phase != TPU_PHASE_IDLE || IS_JOB_COMPLETING(job) ||
		       (IS_JOB_PENDING(job) && record->history.count)))
		tpu_timer_set(job->job_id, 0);
}

static struct tpu_event event_of_patch(const struct tpu_patch *patch)
{
	struct tpu_event event = { TPU_EVENT_FAULT, patch->cause, patch->detail,
				   .dead_hosts = *patch->dead_hosts ? patch->dead_hosts : NULL,
				   .patch = patch };

	if (*patch->failure.host)
		event.kind = TPU_EVENT_TASK_FAILED;
	else if (patch->script_ended)
		event.kind = TPU_EVENT_SCRIPT_ENDED;
	else if (!patch->cause)
		event.kind = TPU_EVENT_FORMED;
	else if (patch->post_mortem)
		event.kind = TPU_EVENT_POST_MORTEM;
	return event;
}

static bool apply_patch(job_record_t *job, struct tpu_job_record *record,
			const struct tpu_patch *patch)
{
	struct tpu_attempt *attempt = tpu_history_find(&record->history, patch->restart_count);
	struct tpu_event event = event_of_patch(patch);

	if (attempt != tpu_history_back(&record->history, 0)) {
		if (!attempt || !tpu_attempt_refine(attempt, &event))
			return false;
		tpu_attempt_store(job, record);
		return true;
	}
	if (event.kind == TPU_EVENT_FAULT && tpu_cause_is(patch->cause, TPU_MOVES))
		return tpu_move_advance(job, record, &event);
	if (event.kind == TPU_EVENT_FORMED)
		tpu_slurm_note_activity(tpu_job_leader(job));
	/* With stepmgr, slurmctld hears of no step's status before the epilog asks. */
	if (event.kind == TPU_EVENT_TASK_FAILED && !tpu_slurm_sees_steps(job) && !attempt->end)
		tpu_slurm_note_failed_step(job);
	return tpu_attempt_execute(job, record, &event);
}

int tpu_attempt_patch(job_record_t *job, const struct tpu_patch *patch)
{
	struct tpu_job_record record;
	bool applied;

	if (!open_attempt(job, &record))
		return ESLURM_ALREADY_DONE;
	applied = apply_patch(job, &record, patch);
	tpu_job_record_clear(&record);
	return applied ? SLURM_SUCCESS : ESLURM_ALREADY_DONE;
}

void tpu_attempt_timer(job_record_t *job)
{
	struct tpu_job_record record;

	if (!open_attempt(job, &record))
		return;
	tpu_attempt_execute(job, &record, &(struct tpu_event){ .kind = TPU_EVENT_TIMER });
	tpu_job_record_clear(&record);
}

void tpu_attempt_recall(job_record_t *job)
{
	struct tpu_job_record record;
	struct tpu_recollection recalled;

	if (!tpu_attempt_open(job, &record))
		return;
	recalled = tpu_journal_recall(job, &record.history);
	/* Or Slurm would launch the script a second time. */
	if (recalled.launched && IS_JOB_CONFIGURING(job))
		tpu_slurm_mark_launched(job);
	if (recalled.step_failed)
		tpu_slurm_note_failed_step(job);
	if (recalled.is_news && recalled.finished_by)
		tpu_slurm_set_exit_code(tpu_job_leader(job), recalled.exit_code);
	if (recalled.is_news && recalled.stray_hosts.length) {
		tpu_slurm_abort_on(job, recalled.stray_hosts.data);
		/* No other job is to start there while their epilogs run. */
		tpu_job_record_drop_claim(&record);
		record.claim = (struct tpu_claim){ tpu_text_take(&recalled.stray_hosts),
						   .until = time(NULL) + TPU_UNSAVED_DELAY_S };
	}
	tpu_text_clear(&recalled.stray_hosts);
	if (recalled.is_news)
		tpu_attempt_execute(job, &record,
				    &(struct tpu_event){ .kind = TPU_EVENT_RECALLED,
							 .slurms_cause = recalled.finished_by });
	tpu_job_record_clear(&record);
}
