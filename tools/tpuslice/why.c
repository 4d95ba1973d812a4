/* tpuslice why: what a pending job waits for. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/timestamp.h"
#include "lib/client/snapshot/plan.h"
#include "lib/policy/explain/explain.h"
#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/why_head.h"

struct answer {
	struct tpu_snapshot snapshot;
	const struct tpu_job *job;
	bool is_explained;
	struct tpu_explanation explanation;
	struct tpu_text summary;
};

static enum tpu_status explain(struct answer *answer, struct tpu_error *err)
{
	struct tpu_snapshot *snapshot = &answer->snapshot;
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	const struct tpu_job *job = answer->job;
	enum tpu_status status = tpu_snapshot_plan(snapshot, job->has_reservation, err);
	struct tpu_job_query asked;

	if (status != TPU_OK)
		return status;
	asked = tpu_snapshot_query(snapshot, job);
	tpu_explain(snapshot->board, &asked.query, tpu_snapshot_job_ids(snapshot),
		    &answer->explanation);
	answer->is_explained = true;
	tpu_explanation_summarise(inventory, &answer->explanation, TPU_MAX_OBSTACLES,
				  &answer->summary);
	tpu_explanation_advise(&answer->explanation, &job->record, &answer->summary);
	free(asked.masks);
	return TPU_OK;
}

static enum tpu_status find_answer(const char *job_text, struct answer *answer,
				   struct tpu_error *err)
{
	const struct tpu_job *job;
	uint32_t id;
	enum tpu_status status = tpu_job_resolve(job_text, &id, err);

	if (status == TPU_OK)
		status = tpu_snapshot_load(&answer->snapshot, err);
	if (status != TPU_OK)
		return status;
	job = answer->job = tpu_jobs_find(&answer->snapshot.jobs, id);
	if (!job)
		return tpu_fail(err, TPU_NOT_FOUND, "slurmctld shows no job %u; squeue lists them",
				id);
	if (job->state != TPU_JOB_PENDING)
		tpu_text_printf(&answer->summary, "%s",
				!tpu_job_holds_hosts(job) ? "has ended"
				: job->configuring ? "has its hosts, and its slice is being formed"
						   : "is running");
	else if (!job->has_record)
		tpu_text_printf(&answer->summary, "%s",
				job->record_unreadable
					? "has a record that this release cannot read"
					: "asks for no slice");
	else
		return explain(answer, err);
	tpu_why_add_slices(&answer->snapshot.jobs, job, &answer->summary);
	return TPU_OK;
}

static void print_text(const struct answer *answer)
{
	const struct tpu_job *job = answer->job;
	const char *clause = tpu_text_peek(&answer->summary);
	char *reason;

	if (job->state != TPU_JOB_PENDING) {
		printf("job %u %s\n", job->id, clause);
		return;
	}
	reason = tpu_strdup(job->reason);
	tpu_make_printable(reason);
	printf("job %u is pending (%s)\n", job->id, reason);
	free(reason);
	while (*clause) {
		const char *end = strstr(clause, "; ");
		int length = end ? (int)(end - clause) : (int)strlen(clause);

		printf("  %.*s\n", length, clause);
		clause += length + (end ? strlen("; ") : 0);
	}
	if (job->start_time > answer->snapshot.now)
		printf("  Slurm plans to start it at %s\n",
		       tpu_timestamp_format(job->start_time).text);
}

static void add_time(struct json_object *object, const char *key, time_t when)
{
	if (when && when < TPU_FOREVER)
		tpu_json_set_string(object, key, tpu_timestamp_format(when).text);
}

static void add_obstacle(const struct tpu_inventory *inventory, const struct tpu_obstacle *obstacle,
			 struct json_object *item)
{
	tpu_json_set_string(item, "kind", tpu_obstacle_names[obstacle->kind]);
	tpu_json_set_string(item, "cube",
			    inventory->cubes[obstacle->first_host / TPU_CUBE_HOSTS].name);
	tpu_json_set_string(item, "first_host", inventory->hosts[obstacle->first_host].name);
	tpu_json_set_int(item, "hosts", obstacle->n_hosts);
	if (obstacle->job_id)
		tpu_json_set_int(item, "job", obstacle->job_id);
	add_time(item, "until", obstacle->until);
}

static void add_explanation(const struct answer *answer, struct json_object *root)
{
	const struct tpu_explanation *explanation = &answer->explanation;
	struct json_object *obstacles = tpu_json_add_array(root, "obstacles");

	tpu_json_set_string(root, "topology", tpu_shape_name(explanation->query.shape).text);
	tpu_json_set_int(root, "slices", explanation->query.min_slices);
	if (explanation->pod)
		tpu_json_set_string(root, "pod", explanation->pod->name);
	tpu_json_set_int(root, "idle_hosts", explanation->n_idle_hosts);
	tpu_json_set_bool(root, "fragmented", explanation->fragmented);
	if (explanation->would_start.n_axes)
		tpu_json_set_string(root, "would_start",
				    tpu_shape_name(explanation->would_start).text);
	add_time(root, "earliest_start", explanation->earliest_start);
	add_time(root, "planned_start", answer->job->start_time);

	for (uint32_t i = 0; i < explanation->n_obstacles; i++)
		add_obstacle(&answer->snapshot.config->inventory, &explanation->obstacles[i],
			     tpu_json_push_object(obstacles));
}

static int print_json(const struct answer *answer)
{
	struct json_object *root = json_object_new_object();
	bool is_pending = answer->job->state == TPU_JOB_PENDING;

	tpu_json_set_int(root, "job", answer->job->id);
	tpu_json_set_bool(root, "pending", is_pending);
	tpu_json_set_string(root, "reason", answer->job->reason);
	tpu_json_set_string(root, "summary", tpu_text_peek(&answer->summary));
	if (answer->is_explained)
		add_explanation(answer, root);
	return tpu_cli_print_json(root);
}

int tpu_command_why(int argc, char **argv)
{
	bool as_json = false;
	const struct tpu_cli_option options[] = { TPU_JSON_OPTION(&as_json) };
	const struct tpu_cli_usage usage = {
		.operands = "JOB",
		.min_operands = 1,
		.max_operands = 1,
		.description =
			"Say what a pending job waits for: what is free, which faults and jobs\n"
			"are in the way, and the largest shape that would start now.",
		.examples = "tpuslice why 71\n"
			    "tpuslice why 80_3 --json\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;
	struct answer answer = { 0 };
	int exit_status = TPU_EXIT_OK;
	struct tpu_error err;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (find_answer(arguments.operands[0], &answer, &err) != TPU_OK)
		exit_status = tpu_cli_fail(&err);
	else if (as_json)
		exit_status = print_json(&answer);
	else
		print_text(&answer);
	tpu_text_clear(&answer.summary);
	tpu_snapshot_clear(&answer.snapshot);
	return exit_status;
}
