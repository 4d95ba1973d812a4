/*
 * EpilogSlurmctld: deforms a job's slices, first asking the fabric whether a failed job was to
 * blame. What it leaves behind is cleared by the watcher, or by the next prolog on those hosts.
 */
#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/reconcile/fault.h"
#include "lib/reconcile/ledger.h"
#include "lib/reconcile/script.h"

static bool ended_unexplained(const struct tpu_job *job)
{
	const struct tpu_attempt *attempt = tpu_history_back(&job->record.history, 0);

	return job->state == TPU_JOB_FAILED &&
	       !(attempt && tpu_cause_is(attempt->cause, TPU_RESTARTS));
}

static enum tpu_status release_slices(const struct tpu_site *site, const struct tpu_job *job,
				      struct tpu_error *err)
{
	struct tpu_granted granted;
	enum tpu_status status =
		tpu_granted_resolve(&site->config->inventory, &job->record.grant, &granted, err);

	if (status == TPU_OK && ended_unexplained(job))
		tpu_faults_post_mortem(site, job, &granted);
	tpu_ledger_count_end(site, job);
	if (status == TPU_OK) {
		int64_t start_ms = tpu_now_ms();
		size_t n_deformed;

		status = tpu_slices_release(site, job, &granted, &n_deformed, err);
		if (status != TPU_OK || n_deformed)
			tpu_ledger_count_deform(site, job, status, tpu_now_ms() - start_ms);
	}
	if (status != TPU_OK)
		tpu_site_log(site, job->id, "cannot deform: %s", err->text);
	tpu_granted_clear(&granted);
	return status;
}

int main(void)
{
	struct tpu_script script;
	struct tpu_error err;
	enum tpu_status status = tpu_script_open(&script, "epilog", &err);

	/* An epilog that outlived its slurmctld may find the next attempt running. */
	if (status == TPU_OK && script.has_slices && !tpu_job_holds_hosts(&script.job))
		status = release_slices(&script.site, &script.job, &err);
	if (script.site.config &&
	    tpu_script_chain(&script, script.site.config->chain_epilog_slurmctld) != 0 &&
	    status == TPU_OK)
		status = tpu_fail(&err, TPU_IO, "the site's epilog failed");
	tpu_script_close(&script);
	return status == TPU_OK ? EXIT_SUCCESS : tpu_script_fail(&err);
}
