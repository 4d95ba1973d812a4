/*
 * PrologSlurmctld: forms a job's slices. slurmctld starts no task until it is told that they are
 * active, however this program ends.
 */
#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/reconcile/fault.h"
#include "lib/reconcile/gate.h"
#include "lib/reconcile/ledger.h"
#include "lib/reconcile/script.h"

/* The message to an srun or salloc travels apart from the kill that follows our exit. */
#define MESSAGE_HEAD_START_MS 1000

static enum tpu_status confirm(const struct tpu_job *job, struct tpu_error *err)
{
	struct tpu_patch formed = { .restart_count = job->record.grant.restart_count };
	enum tpu_status status = tpu_job_patch(job->id, &formed, err);

	/* A scrontab job takes no update, and waits for none. */
	return status == TPU_CONFLICT ? TPU_OK : status;
}

static enum tpu_status form(const struct tpu_site *site, const struct tpu_job *job,
			    uint16_t *blamed, struct tpu_error *err)
{
	int64_t start_ms = tpu_now_ms();
	struct tpu_granted granted;
	enum tpu_status status =
		tpu_granted_resolve(&site->config->inventory, &job->record.grant, &granted, err);

	if (status == TPU_OK)
		status = tpu_granted_check_allocation(&site->config->inventory, &granted,
						      job->hosts, err);
	if (status == TPU_OK)
		status = tpu_slices_form(site, job, &granted, blamed, err);
	if (status == TPU_OK)
		tpu_ledger_count_start(site, job, tpu_now_ms() - start_ms);
	tpu_granted_clear(&granted);
	return status;
}

/* Slurm requeues a job whose prolog fails, even one that has been cancelled meanwhile. */
static int fail_if_running(const struct tpu_job *job)
{
	struct tpu_error err;
	struct tpu_job fresh;
	enum tpu_status status;

	if (!job->batch)
		tpu_sleep_ms(MESSAGE_HEAD_START_MS);
	status = tpu_job_load_attempt(job->id, job->restart_count, &fresh, &err);
	tpu_job_clear(&fresh);
	return status == TPU_NOT_FOUND ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int prepare_slices(const struct tpu_script *script)
{
	const struct tpu_site *site = &script->site;
	const char *chained = site->config->chain_prolog_slurmctld;
	uint16_t *blamed = tpu_alloc(site->config->inventory.n_cubes + 1, sizeof(*blamed));
	enum tpu_status status;
	struct tpu_error err;

	if (tpu_script_chain(script, chained) != 0)
		status = tpu_fail(&err, TPU_IO, "the site's prolog %s failed", chained);
	else if (tpu_job_is_gate(&script->job))
		status = tpu_gate_open(site, &script->job, &err);
	else
		status = form(site, &script->job, blamed, &err);
	if (status == TPU_OK)
		status = confirm(&script->job, &err);
	if (status != TPU_OK && status != TPU_NOT_FOUND)
		tpu_faults_report_forming(site, &script->job, blamed, &err);
	free(blamed);
	return status == TPU_OK ? EXIT_SUCCESS : fail_if_running(&script->job);
}

int main(void)
{
	struct tpu_script script;
	struct tpu_error err;
	int exit_status = EXIT_SUCCESS;

	if (tpu_script_open(&script, "prolog", &err) != TPU_OK &&
	    (script.has_slices || !script.site.config)) {
		exit_status = tpu_script_fail(&err);
	} else if (!script.has_slices) {
		if (tpu_script_chain(&script, script.site.config->chain_prolog_slurmctld) != 0)
			exit_status = EXIT_FAILURE;
	} else if (tpu_job_holds_hosts(&script.job)) {
		exit_status = prepare_slices(&script);
	}
	tpu_script_close(&script);
	return exit_status;
}
