/*
 * PrologSlurmctld: forms a job's slices. slurmctld starts no task until it is told that they are
 * active, however this program ends.
 */
#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/client/node.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/reconcile/fault.h"
#include "lib/reconcile/gate.h"
#include "lib/reconcile/ledger.h"
#include "lib/reconcile/post_mortem.h"
#include "lib/reconcile/script.h"

/* The message to an srun or salloc travels apart from the kill that follows our exit. */
#define MESSAGE_HEAD_START_MS 1000
#define PROBE_MS 2000
#define POLL_MS 2000

static bool hosts_are_up(const struct tpu_job *job)
{
	struct tpu_names hosts = { 0 };
	struct tpu_nodes nodes;
	bool are_up = tpu_nodes_load(&nodes, NULL) == TPU_OK;

	tpu_hostlist_expand(job->hosts, job->n_hosts, &hosts, NULL);
	for (size_t i = 0; are_up && i < hosts.count; i++) {
		const struct tpu_node *node = tpu_nodes_find(&nodes, hosts.items[i]);

		/* Slurm 22.05 hides a cloud node that is powered down. */
		are_up = node && !node->dormant;
	}
	tpu_names_clear(&hosts);
	tpu_nodes_clear(&nodes);
	return are_up;
}

/* Slurm would launch the script of a suspended job, and let it run. */
static bool can_launch(const struct tpu_job *job)
{
	return job->state != TPU_JOB_SUSPENDED;
}

/* Has no deadline: after ResumeTimeout, Slurm itself ends an attempt whose hosts do not come. */
static enum tpu_status await(const struct tpu_job *job, bool (*holds)(const struct tpu_job *),
			     struct tpu_error *err)
{
	for (;; tpu_sleep_ms(POLL_MS)) {
		struct tpu_job fresh;
		enum tpu_status status =
			tpu_job_load_attempt(job->id, job->restart_count, &fresh, err);
		bool is_over = status != TPU_OK || holds(&fresh);

		tpu_job_clear(&fresh);
		if (is_over)
			return status;
	}
}

static bool is_confirmed(const struct tpu_job *job)
{
	struct tpu_job fresh;
	bool confirmed =
		tpu_job_load_attempt(job->id, job->restart_count, &fresh, NULL) == TPU_OK &&
		fresh.record.recovery.phase == TPU_PHASE_RUNNING;

	tpu_job_clear(&fresh);
	return confirmed;
}

static enum tpu_status confirm(const struct tpu_job *job, struct tpu_error *err)
{
	struct tpu_patch formed = { .restart_count = job->record.grant.restart_count };
	enum tpu_status status = await(job, can_launch, err);

	if (status != TPU_NOT_FOUND)
		status = tpu_job_patch(job->id, &formed, err);
	/*
	 * A scrontab job takes no update, and waits for none. And Slurm checks the job's limits
	 * after our plugin has taken the patch, so it can report a failure of an update that
	 * worked.
	 */
	return status == TPU_OK || status == TPU_CONFLICT || is_confirmed(job) ? TPU_OK : status;
}

/*
 * The crash may have been the first sign of a fault. Forming would find that too, but then deform
 * the slice before it said so. TPU_NOT_FOUND once the attempt is ended.
 */
static enum tpu_status check_kept_slices(const struct tpu_site *site, const struct tpu_job *job,
					 const struct tpu_granted *granted, struct tpu_error *err)
{
	const struct tpu_attempt *before = tpu_history_back(&job->record.history, 1);
	struct tpu_patch patch;

	if (!job->record.grant.slices->reused || !before ||
	    !tpu_cause_is(before->cause, TPU_OWN_FAULT))
		return TPU_OK;
	patch = tpu_post_mortem_examine(site, job, granted, PROBE_MS);
	patch.restart_count = job->record.grant.restart_count;
	if (!patch.cause || tpu_job_patch(job->id, &patch, NULL) != TPU_OK)
		return TPU_OK;
	tpu_site_record(site,
			(struct tpu_event){ .kind = TPU_EVENT_INTERRUPT,
					    .job = job->id,
					    .cause = tpu_cause_name(patch.cause) },
			"ending attempt %u: %s", patch.restart_count, patch.detail);
	return tpu_fail(err, TPU_NOT_FOUND, "%s", patch.detail);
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
		status = check_kept_slices(site, job, &granted, err);
	if (status == TPU_OK)
		status = tpu_slices_form(site, job, &granted, blamed, err);
	if (status == TPU_OK)
		tpu_ledger_count_start(site, job, tpu_now_ms() - start_ms);
	tpu_granted_clear(&granted);
	return status;
}

/*
 * Slurm requeues a job whose prolog fails, even one that has been cancelled meanwhile. One that it
 * may not requeue it would call cancelled, so that is left to our plugin, if it knows the cause.
 */
static int fail_if_running(const struct tpu_job *job)
{
	struct tpu_error err;
	struct tpu_job fresh;
	enum tpu_status status;
	bool is_ending;

	if (!job->batch)
		tpu_sleep_ms(MESSAGE_HEAD_START_MS);
	status = tpu_job_load_attempt(job->id, job->restart_count, &fresh, &err);
	is_ending = !job->requeue && tpu_recovery_is_ending(&fresh.record.recovery);
	tpu_job_clear(&fresh);
	return status == TPU_NOT_FOUND || is_ending ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* The roll-back of a form can take long, and by then the hosts may be mended and resumed. */
static void report_if_running(const struct tpu_site *site, const struct tpu_job *job,
			      const uint16_t *blamed, const struct tpu_error *why)
{
	struct tpu_job fresh;

	if (tpu_job_load_attempt(job->id, job->restart_count, &fresh, NULL) == TPU_NOT_FOUND)
		tpu_site_log(site, job->id, "cannot form: %s", why->text);
	else
		tpu_faults_report_forming(site, job, blamed, why);
	tpu_job_clear(&fresh);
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
		status = script->job.powering_up ? await(&script->job, hosts_are_up, &err) : TPU_OK;
	if (status == TPU_OK)
		status = form(site, &script->job, blamed, &err);
	if (status == TPU_OK)
		status = confirm(&script->job, &err);
	if (status != TPU_OK && status != TPU_NOT_FOUND)
		report_if_running(site, &script->job, blamed, &err);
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
