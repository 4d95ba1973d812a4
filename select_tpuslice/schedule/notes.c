#include "select_tpuslice/schedule/notes.h"

#include "select_tpuslice/state/allocations.h"
#include "select_tpuslice/state/job.h"

static void take_clearing(job_record_t *job, const struct tpu_claim *clearing)
{
	struct tpu_job_record record = *tpu_job_peek(job);

	record.clearing = *clearing;
	if (!tpu_job_store(job, &record))
		return;
	tpu_allocations_note(job);
	queue_job_scheduler();
}

/* What the watcher says of a pending job may arrive after the job has started. */
static bool still_applies(const struct tpu_note *note, const job_record_t *job)
{
	return IS_JOB_PENDING(job) || (IS_JOB_CONFIGURING(job) && note->reason &&
				       tpu_starts_with(note->reason, TPU_REASON_OUTAGE));
}

void tpu_note_take(const struct tpu_note *note)
{
	job_record_t *job = find_job_record(note->job_id);
	const struct tpu_job_record *record =
		job && still_applies(note, job) ? tpu_job_peek(job) : NULL;

	if (!record)
		return;
	if (note->reason ||
	    (job->system_comment && tpu_starts_with(job->system_comment, TPU_REASON_START)))
		tpu_job_comment(job, note->reason);
	if (note->clearing.hosts || record->clearing.hosts)
		take_clearing(job, &note->clearing);
}
