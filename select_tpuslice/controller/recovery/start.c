#include "select_tpuslice/controller/recovery/start.h"

#include "lib/recovery/story.h"
#include "select_tpuslice/controller/job.h"
#include "select_tpuslice/controller/recovery/keeper.h"
#include "select_tpuslice/controller/recovery/recovery.h"
#include "select_tpuslice/controller/recovery/restart.h"

#define FIRST_NOTICE_MS 5000
#define NOTICE_INTERVAL_MS 30000

/*
 * Slurm takes a prolog's death by a signal for success, but still looks at this flag afterwards.
 * A scrontab job takes no update, so nothing could clear it there.
 */
void tpu_start_distrust_prolog(job_record_t *job)
{
	job->prep_prolog_failed = !(job->bit_flags & CRON_JOB);
}

static void mark_for_scripts(job_record_t *job)
{
	const char *mark = TPU_GRANTED_VARIABLE "=1";

	for (uint32_t i = 0; i < job->spank_job_env_size; i++)
		if (xstrcmp(job->spank_job_env[i], mark) == 0)
			return;
	xrecalloc(job->spank_job_env, job->spank_job_env_size + 2, sizeof(char *));
	job->spank_job_env[job->spank_job_env_size++] = xstrdup(mark);
}

static void describe_grant(const struct tpu_grant *grant, struct tpu_attempt *attempt)
{
	struct tpu_text cubes = { 0 };

	*attempt = (struct tpu_attempt){
		.restart_count = grant->restart_count,
		.shape = grant->shape,
		.n_slices = grant->n_slices,
		.start = time(NULL),
	};
	for (uint32_t i = 0; i < grant->n_slices; i++)
		if (i == 0 || strcmp(grant->slices[i].cubes, grant->slices[i - 1].cubes) != 0)
			tpu_text_printf(&cubes, "%s%s", i ? "," : "", grant->slices[i].cubes);
	if (!tpu_copy(attempt->cubes, sizeof(attempt->cubes), tpu_text_peek(&cubes)))
		tpu_copy(attempt->cubes + sizeof(attempt->cubes) - sizeof("..."), sizeof("..."),
			 "...");
	tpu_text_clear(&cubes);
}

enum tpu_status tpu_recovery_job_begins(job_record_t *job, struct tpu_job_record *record,
					struct tpu_error *err)
{
	struct tpu_attempt *attempt = tpu_history_back(&record->history, 0);
	char comment[TPU_ERROR_MAX];
	struct tpu_line reason;

	/* Slurm can still turn back after this hook, and try again later. */
	if (!attempt || attempt->restart_count != record->grant.restart_count)
		attempt = tpu_history_add(&record->history);
	if (!attempt)
		return tpu_fail_no_memory(err);
	describe_grant(&record->grant, attempt);
	tpu_restart_settle(job, record);
	reason = tpu_restart_reason(record);
	if (reason.text[0]) {
		tpu_job_setenv(job, "TPUSLICE_RESTART_REASON", "%s", reason.text);
		info("tpuslice: job %u: restart %u: %s", job->job_id, job->restart_cnt,
		     reason.text);
	}
	snprintf(comment, sizeof(comment), "forming %s on %s", tpu_attempt_size(attempt).text,
		 attempt->cubes);
	tpu_job_comment(job, comment);
	/* With --no-kill, Slurm would let the job run on with part of a slice. */
	job->kill_on_node_fail = 1;
	mark_for_scripts(job);
	tpu_start_distrust_prolog(job);
	tpu_keeper_plan(job->job_id, FIRST_NOTICE_MS);
	return TPU_OK;
}

void tpu_start_confirm(struct tpu_case *self)
{
	self->job->prep_prolog_failed = false;
	if (!self->attempt->ready)
		self->attempt->ready = self->now;
	tpu_job_comment(self->job, NULL);
	tpu_case_store(self);
}

int64_t tpu_start_visit(struct tpu_case *self)
{
	/* There was no prolog, or it could not tell us. */
	if (!IS_JOB_CONFIGURING(self->job)) {
		tpu_start_confirm(self);
		return 0;
	}
	if (!self->job->batch_flag)
		tpu_job_tell(self->job, "still forming %s on %s after %ld s",
			     tpu_attempt_size(self->attempt).text, self->attempt->cubes,
			     (long)(self->now - self->attempt->start));
	return NOTICE_INTERVAL_MS;
}
