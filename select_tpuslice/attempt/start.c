#include "select_tpuslice/attempt/start.h"

#include "lib/policy/recovery/story.h"
#include "select_tpuslice/attempt/recovery.h"
#include "select_tpuslice/attempt/restart.h"
#include "select_tpuslice/attempt/stop.h"
#include "select_tpuslice/state/job.h"

#define FIRST_NOTICE_S 5
#define NOTICE_INTERVAL_S 30
#define POLL_MS 1000
#define MAX_RERUNS 5

/* A scrontab job takes no update, so its prolog cannot report. */
static bool prolog_will_report(const job_record_t *job)
{
	return !(job->bit_flags & CRON_JOB) && prep_g_required(PREP_PROLOG_SLURMCTLD);
}

bool tpu_recovery_job_is_forming(const job_record_t *job)
{
	const struct tpu_attempt *attempt;
	struct tpu_job_record record;
	bool forming;

	/* Not through the cache, which is for holders of the write lock. */
	if (!IS_JOB_CONFIGURING(job) || !tpu_job_record_present(job->admin_comment) ||
	    !prolog_will_report(job) ||
	    tpu_job_record_read(job->admin_comment, &record, NULL) != TPU_OK)
		return false;
	attempt = tpu_history_back(&record.history, 0);
	/* A slurmctld that is shutting down would mark the job as started and drop its launch. */
	forming = attempt && (!attempt->ready || slurmctld_config.shutdown_time);
	tpu_job_record_clear(&record);
	return forming;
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

void tpu_recovery_job_begins(job_record_t *job, struct tpu_job_record *record)
{
	struct tpu_attempt *attempt = tpu_history_back(&record->history, 0);
	char comment[TPU_ERROR_MAX];
	struct tpu_line reason;

	/* Slurm can still turn back after this hook, and try again later. */
	if (!attempt || attempt->restart_count != record->grant.restart_count)
		attempt = tpu_history_add(&record->history);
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
	/* Or Slurm would not ask us whether a batch job is ready. */
	job->wait_all_nodes = 1;
	record->recovery.due = attempt->start + FIRST_NOTICE_S;
}

void tpu_start_confirm(struct tpu_case *self)
{
	self->record.recovery.due = 0;
	self->record.recovery.n_reruns = 0;
	if (!self->attempt->ready)
		self->attempt->ready = self->now;
	tpu_job_comment(self->job, NULL);
	tpu_case_store(self);
}

/* Slurm itself kills prologs when it shuts down and, from 24.11, when it is reconfigured. */
static int64_t rerun_prolog(struct tpu_case *self)
{
	if (self->record.recovery.n_reruns++ == MAX_RERUNS)
		return tpu_stop_doom(self, TPU_ENDING_FORMING,
				     "PrologSlurmctld keeps ending without forming the slices", "");
	info("tpuslice: job %u: its prolog ended without a report, and runs again",
	     self->job->job_id);
	tpu_case_store(self);
	prolog_slurmctld(self->job);
	return POLL_MS;
}

int64_t tpu_start_visit(struct tpu_case *self)
{
	struct tpu_recovery *recovery = &self->record.recovery;
	job_record_t *job = self->job;

	if (!job->details->prolog_running) {
		if (prolog_will_report(job))
			return rerun_prolog(self);
		tpu_start_confirm(self);
		return 0;
	}
	if (!job->batch_flag && self->now >= recovery->due) {
		tpu_job_tell(job, "still forming %s on %s after %ld s",
			     tpu_attempt_size(self->attempt).text, self->attempt->cubes,
			     (long)(self->now - self->attempt->start));
		recovery->due = self->now + NOTICE_INTERVAL_S;
		tpu_case_store(self);
	}
	return POLL_MS;
}
