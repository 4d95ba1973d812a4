/* One job of the self-test: it holds its slices while the probes run, and is then cancelled. */
#include <string.h>

#include "lib/base/clock.h"
#include "lib/client/node.h"
#include "lib/client/partition.h"
#include "lib/fabric/backend.h"
#include "lib/fabric/program.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/policy/placement/board.h"
#include "lib/policy/recovery/story.h"
#include "lib/reconcile/match.h"
#include "tools/tpuslice/selftest/selftest.h"

#define PENDING_MS 90000 /* Slurm may look at its queue only once a minute */
#define MARGIN_MS 10000  /* for a script to report its own time-out */
#define POLL_MS 200
#define MAX_OUTPUT_BYTES (64 << 20)

struct run {
	struct tpu_trial *trial;
	const struct tpu_site *site;
	struct tpu_job job; /* as last seen */
	struct tpu_granted granted;
};

char *tpu_trial_shell(struct tpu_text *command, int64_t timeout_ms)
{
	struct tpu_program_call call = { .name = "it", .max_output_bytes = MAX_OUTPUT_BYTES };
	struct tpu_error err;
	char *output;

	tpu_text_printf(command, " 2>&1 || true");
	call.argv = (const char *[]){ "/bin/sh", "-c", tpu_text_peek(command), NULL };
	if (tpu_program_call(&call, tpu_now_ms() + timeout_ms, &output, &err) != TPU_OK)
		output = tpu_strdup(err.text);
	tpu_text_clear(command);
	return output;
}

/* The lowest tier, from which the job can preempt nobody. */
static void add_partition(const struct run *run, struct tpu_text *command)
{
	const struct tpu_slurm_partition *best = NULL;
	struct tpu_slurm_partitions all;

	tpu_slurm_partitions_load(&run->site->config->inventory, &all, NULL);
	for (size_t i = 0; i < all.count; i++) {
		bool has_all = true;

		for (uint32_t j = 0; j < run->trial->n_hosts; j++)
			has_all &= tpu_hosts_contain(all.items[i].hosts, run->trial->hosts[j]);
		if (has_all && (!best || all.items[i].tier < best->tier))
			best = &all.items[i];
	}
	if (best && !getenv("SBATCH_PARTITION"))
		tpu_text_shell_word(command, " --partition=", best->name);
	tpu_slurm_partitions_clear(&all);
}

/* TPU_NOT_NOW if one is not free. The caller frees *list. */
static enum tpu_status name_hosts(const struct run *run, char **list, struct tpu_error *err)
{
	const char **names = tpu_alloc(run->trial->n_hosts, sizeof(*names));
	struct tpu_nodes nodes = { 0 };
	enum tpu_status status = tpu_nodes_load(&nodes, err);

	for (uint32_t i = 0; status == TPU_OK && i < run->trial->n_hosts; i++) {
		const struct tpu_node *node;

		names[i] = run->site->config->inventory.hosts[run->trial->hosts[i]].name;
		node = tpu_nodes_find(&nodes, names[i]);
		if (!node || !node->usable)
			status = tpu_fail(err, TPU_NOT_NOW, "%s is out of service", names[i]);
		else if (node->allocated)
			status = tpu_fail(err, TPU_NOT_NOW,
					  "another job has taken %s; reserve the cubes", names[i]);
	}
	*list = status == TPU_OK ? tpu_hostlist_compress(names, run->trial->n_hosts) : NULL;
	tpu_nodes_clear(&nodes);
	free(names);
	return status;
}

static enum tpu_status submit(const struct run *run, const char *hosts, struct tpu_error *err)
{
	struct tpu_trial *trial = run->trial;
	const struct tpu_pod *pod =
		tpu_inventory_pod_of(&run->site->config->inventory, trial->hosts[0]);
	struct tpu_text command = { 0 };
	char *output, *said, *last;

	tpu_text_printf(&command,
			"sbatch --parsable --job-name=" TPU_SELFTEST_JOB " --no-requeue --time=15 "
			"--chdir=/ --output=/dev/null --wrap='sleep 900' --tpu-type=%s "
			"--tpu-topology=%s --tpu-slices=%u",
			pod->generation->name, tpu_shape_name(trial->shape).text, trial->n_slices);
	tpu_text_shell_word(&command, " --nodelist=", hosts);
	add_partition(run, &command);
	output = tpu_trial_shell(&command, PENDING_MS);
	said = tpu_trim(output);
	last = strrchr(said, '\n');
	trial->job_id = (uint32_t)strtoul(last ? last : said, NULL, 10);
	tpu_error_set(err, TPU_BAD_INPUT, "no job: %.*s", (int)strcspn(said, "\n"), said);
	free(output);
	return trial->job_id ? TPU_OK : TPU_BAD_INPUT;
}

/* A slurmctld that is away leaves the job as it was last seen. */
static void look(struct run *run)
{
	struct tpu_job job;

	tpu_sleep_ms(POLL_MS);
	if (tpu_job_load(run->trial->job_id, &job, NULL) != TPU_OK)
		return;
	if (job.configuring && *job.system_comment &&
	    (!run->job.id || strcmp(job.system_comment, run->job.system_comment) != 0)) {
		tpu_make_printable(job.system_comment);
		fprintf(stderr, "Job %u: %s\n", job.id, job.system_comment);
	}
	tpu_job_clear(&run->job);
	run->job = job;
}

static enum tpu_status await_slices(struct run *run, struct tpu_error *err)
{
	int64_t limit_ms = PENDING_MS, since_ms = tpu_now_ms();
	const struct tpu_job *job = &run->job;
	const struct tpu_attempt *attempt = NULL;

	while (!tpu_selftest_stopping && tpu_now_ms() - since_ms < limit_ms) {
		bool was_pending = !attempt;

		look(run);
		attempt = tpu_history_back(&job->record.history, 0);
		if (attempt && was_pending) {
			since_ms = tpu_now_ms() - POLL_MS;
			limit_ms = 1000LL * run->site->config->form_timeout_s + MARGIN_MS;
		}
		run->trial->form_ms = attempt ? tpu_now_ms() - since_ms : 0;
		if (!tpu_selftest_stopping &&
		    (job->state > TPU_JOB_RUNNING || (attempt && attempt->cause)))
			return tpu_fail(err, TPU_HARDWARE, "job %u ended: %s", job->id,
					attempt ? tpu_attempt_why(attempt) : job->reason);
		if (attempt && attempt->ready && !job->configuring)
			return TPU_OK;
	}
	if (tpu_selftest_stopping)
		return tpu_fail(err, TPU_NOT_NOW, "interrupted");
	return tpu_fail(err, attempt ? TPU_TIMEOUT : TPU_BAD_INPUT, "job %u still waits: %s",
			run->trial->job_id,
			!job->id               ? "slurmctld is silent"
			: *job->system_comment ? job->system_comment
			: attempt              ? "its slice is not active"
					       : job->reason);
}

/* The watcher knows a job's slices by what a survey shows. */
static enum tpu_status find_in_survey(const struct run *run, struct tpu_error *err)
{
	const struct tpu_granted *granted = &run->granted;
	struct tpu_survey survey = { 0 };
	enum tpu_status status =
		tpu_fabric_survey(run->site->fabric, granted->cubes, granted->n_cubes,
				  tpu_now_ms() + TPU_SELFTEST_READ_MS, &survey, err);

	for (size_t i = 0; status == TPU_OK && i < granted->n_slices; i++) {
		const struct tpu_slice *slice = &granted->slices[i];
		const struct tpu_seen_slice *seen = tpu_survey_find(&survey, slice->owner);

		if (!seen || seen->slice.n_hosts != slice->n_hosts ||
		    (seen->state != TPU_SLICE_ACTIVE && seen->state != TPU_SLICE_ACTIVE_DEGRADED))
			status =
				tpu_fail(err, TPU_IO, "%s does not read as active on its hosts%s%s",
					 slice->owner, seen && *seen->message ? ": " : "",
					 seen ? seen->message : "");
	}
	tpu_survey_clear(&survey);
	return status;
}

static enum tpu_status end_job(struct run *run, struct tpu_error *err)
{
	const struct tpu_config *config = run->site->config;
	int64_t start_ms = tpu_now_ms();
	int64_t deadline_ms = start_ms + MARGIN_MS +
			      1000LL * (config->deform_timeout_s + config->chip_release_timeout_s);
	enum tpu_status status = TPU_OK;

	do {
		if (run->job.state <= TPU_JOB_SUSPENDED)
			tpu_job_cancel(run->trial->job_id, NULL);
		look(run);
		if (tpu_now_ms() > deadline_ms)
			return tpu_fail(err, TPU_TIMEOUT, "job %u has not ended in time",
					run->trial->job_id);
	} while (run->job.state <= TPU_JOB_SUSPENDED || run->job.completing);
	if (!run->granted.n_slices)
		tpu_granted_resolve(&config->inventory, &run->job.record.grant, &run->granted,
				    NULL);
	/* What the epilog kept warm goes too. Where it has left nothing, this only reads. */
	for (size_t i = 0; status == TPU_OK && i < run->granted.n_slices; i++)
		status = tpu_slice_remove_orphan(run->site, &run->granted.slices[i], deadline_ms,
						 err);
	run->trial->deform_ms = tpu_now_ms() - start_ms;
	return status;
}

static void judge(struct tpu_trial *trial, const char *what, enum tpu_status status,
		  const struct tpu_error *err, const char *good, const char *advice)
{
	char *name = tpu_format("%s-%s", what, trial->name);

	if (status == TPU_NOT_NOW && !trial->ran)
		tpu_sheet_add(&trial->sheet, name, TPU_SKIPPED, "%s", err->text);
	else
		tpu_sheet_judge(&trial->sheet, name, good, status ? err->text : "", advice);
	free(name);
}

static const char *advice_for_forming(const struct tpu_trial *trial, enum tpu_status status)
{
	if (status == TPU_BAD_INPUT)
		return "set SBATCH_PARTITION, SBATCH_ACCOUNT, SBATCH_QOS or SBATCH_RESERVATION";
	if (status == TPU_TIMEOUT)
		return "mend that, or raise FormTimeout";
	if (trial->n_hosts > TPU_CUBE_HOSTS)
		return "if smaller slices form, set MaxCubes, or split the pod in the inventory";
	return "if other cubes fail too, use another Fabric";
}

void tpu_trial_run(struct tpu_trial *trial, struct tpu_selftest *test)
{
	struct run run = { .trial = trial, .site = &test->site };
	struct tpu_error err;
	char *hosts, good[256];
	enum tpu_status status = name_hosts(&run, &hosts, &err);

	/* The inherited handle shares its connections with the other processes. */
	tpu_fabric_create(test->site.config, test->site.controller.state_directory,
			  &test->site.fabric);
	if (status == TPU_OK && (status = submit(&run, hosts, &err)) == TPU_OK)
		status = await_slices(&run, &err);
	if (status == TPU_OK)
		status = tpu_granted_resolve(&run.site->config->inventory, &run.job.record.grant,
					     &run.granted, &err);
	trial->ran = status == TPU_OK;
	snprintf(good, sizeof(good), "%.1f s, job %u on %s", (double)trial->form_ms / 1000,
		 trial->job_id, hosts ? hosts : "");
	judge(trial, "form", status, &err, good, advice_for_forming(trial, status));
	if (trial->ran)
		tpu_trial_probe(trial, run.site->config);
	for (int i = 0; trial->ran && i < TPU_SELFTEST_TRIES && (!i || status); i++)
		status = find_in_survey(&run, &err);
	if (trial->ran && !tpu_selftest_stopping)
		judge(trial, "read", status, &err, "active under its name, after its work",
		      "leave the watcher stopped");
	if (trial->job_id) {
		status = end_job(&run, &err);
		trial->left_formed = status != TPU_OK;
		snprintf(good, sizeof(good), "%.1f s, and nothing is left",
			 (double)trial->deform_ms / 1000);
		if (run.granted.n_slices || status)
			judge(trial, "deform", status ? TPU_IO : TPU_OK, &err, good,
			      "its slice may still be formed: the watcher keeps trying to remove "
			      "it");
	}
	tpu_granted_clear(&run.granted);
	tpu_job_clear(&run.job);
	free(hosts);
}
