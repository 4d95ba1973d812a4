/*
 * EpilogSlurmctld: deforms a job's slices, and asks the fabric whether a failure was the
 * hardware's. What it leaves behind is cleared by the watcher, or by the next prolog on those
 * hosts.
 */
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/process.h"
#include "lib/client/step.h"
#include "lib/reconcile/extra.h"
#include "lib/reconcile/ledger.h"
#include "lib/reconcile/post_mortem.h"
#include "lib/reconcile/script.h"

#define STEPS_MS 2000
#define STEPS_POLL_MS 20

/* A step's status can reach slurmctld after that of the script, which may have ignored it. */
static void await_steps(struct tpu_job *job)
{
	int64_t deadline_ms = tpu_now_ms() + STEPS_MS;
	struct tpu_job fresh;

	if (job->state != TPU_JOB_COMPLETED || !job->batch || job->step_failed)
		return;
	while (tpu_job_has_open_step(job->id) && tpu_now_ms() < deadline_ms)
		tpu_sleep_ms(STEPS_POLL_MS);
	if (tpu_job_load(job->id, &fresh, NULL) == TPU_OK)
		job->step_failed = fresh.step_failed;
	tpu_job_clear(&fresh);
}

static enum tpu_status release_slices(const struct tpu_site *site, const struct tpu_job *job,
				      const struct tpu_granted *granted, struct tpu_error *err)
{
	int64_t start_ms = tpu_now_ms();
	size_t n_deformed;
	enum tpu_status status = tpu_slices_release(site, job, granted, &n_deformed, err);

	if (status != TPU_OK || n_deformed)
		tpu_ledger_count_deform(site, job, status, tpu_now_ms() - start_ms);
	return status;
}

/* Also true if the post-mortem has just requeued it. */
static bool will_restart(const struct tpu_job *job)
{
	struct tpu_job fresh;
	bool restarts = tpu_job_load(job->id, &fresh, NULL) == TPU_OK &&
			fresh.state == TPU_JOB_PENDING &&
			tpu_recovery_is_restarting(&fresh.record.recovery);

	tpu_job_clear(&fresh);
	return restarts;
}

static void set_deforming(struct tpu_node_record *record, const void *until)
{
	record->deforming_until = *(const time_t *)until;
}

static void mark_deforming(const struct tpu_site *site, const struct tpu_job *job,
			   const struct tpu_granted *granted, time_t until)
{
	uint16_t *hosts = tpu_granted_masks(&site->config->inventory, granted);

	if (!tpu_job_keeps_slice(job, granted->slices->owner))
		tpu_extra_edit(site, hosts, set_deforming, &until, NULL);
	free(hosts);
}

/*
 * Slurm restarts no job before its epilog has ended, so a child deforms. A prolog that needs the
 * same hosts waits for the slice's lock, and the watcher ends the work if the child is killed.
 */
static bool release_in_background(struct tpu_site site, const struct tpu_job *job,
				  const struct tpu_granted *granted)
{
	struct tpu_error err;
	pid_t pid;

	mark_deforming(&site, job, granted, time(NULL) + site.config->deform_timeout_s);
	pid = tpu_process_detach();
	if (pid != 0)
		return pid > 0;
	tpu_fabric_create(site.config, site.controller.state_directory, &site.fabric);
	if (release_slices(&site, job, granted, &err) != TPU_OK)
		tpu_site_log(&site, job->id, "cannot deform: %s", err.text);
	mark_deforming(&site, job, granted, 0);
	_exit(EXIT_SUCCESS);
}

static enum tpu_status run_sites_epilog(const struct tpu_script *script, enum tpu_status status,
					struct tpu_error *err)
{
	const struct tpu_config *config = script->site.config;

	if (config && tpu_script_chain(script, config->chain_epilog_slurmctld) != 0 &&
	    status == TPU_OK)
		return tpu_fail(err, TPU_IO, "the site's epilog failed");
	return status;
}

static enum tpu_status end_attempt(struct tpu_script *script, struct tpu_error *err)
{
	const struct tpu_site *site = &script->site;
	struct tpu_job *job = &script->job;
	struct tpu_granted granted;
	enum tpu_status status =
		tpu_granted_resolve(&site->config->inventory, &job->record.grant, &granted, err);
	bool is_open;

	await_steps(job);
	is_open = status == TPU_OK && tpu_job_may_hide_fault(job) &&
		  !tpu_post_mortem_slices(site, job, &granted);
	if (!is_open)
		tpu_ledger_count_end(site, job);
	if (status == TPU_OK && !(will_restart(job) && release_in_background(*site, job, &granted)))
		status = release_slices(site, job, &granted, err);
	if (status != TPU_OK)
		tpu_site_log(site, job->id, "cannot deform: %s", err->text);
	status = run_sites_epilog(script, status, err);
	if (is_open) {
		tpu_post_mortem_hosts(site, job, &granted);
		tpu_ledger_count_end(site, job);
	}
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
		status = end_attempt(&script, &err);
	else
		status = run_sites_epilog(&script, status, &err);
	tpu_script_close(&script);
	return status == TPU_OK ? EXIT_SUCCESS : tpu_script_fail(&err);
}
