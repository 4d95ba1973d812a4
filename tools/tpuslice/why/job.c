/* tpuslice why: what a pending job waits for, or what stands between the queue and the pod. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/timestamp.h"
#include "lib/client/snapshot/queue.h"
#include "lib/policy/explain/explain.h"
#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/why/head.h"
#include "tools/tpuslice/why/pod.h"

struct answer {
	struct tpu_snapshot snapshot;
	const struct tpu_job *job;
	bool is_explained;
	struct tpu_explanation explanation;
	enum tpu_gate gate;
	struct tpu_text summary;
	struct advice {
		const char *purpose;
		struct tpu_way_in way;
		struct tpu_text command;
	} advice[2];
	size_t n_advice;
};

static struct advice *add_advice(struct answer *answer, const char *purpose)
{
	answer->advice[answer->n_advice].purpose = purpose;
	return &answer->advice[answer->n_advice++];
}

static void add_way_in(struct answer *answer, const char *purpose, struct tpu_way_in way)
{
	struct advice *advice = add_advice(answer, purpose);

	advice->way = way;
	tpu_way_in_command(way, &answer->job->record, tpu_job_operand(answer->job).text,
			   &advice->command);
}

static void explain_hold(struct answer *answer)
{
	const struct tpu_job *job = answer->job;
	const char *comment = job->system_comment;

	if (tpu_starts_with(comment, TPU_COMMENT_PREFIX))
		tpu_text_printf(&answer->summary, "%s; ", comment + strlen(TPU_COMMENT_PREFIX));
	tpu_text_printf(&answer->summary, "it is held, and does not start until %s releases it",
			job->wait == TPU_WAIT_OWN_HOLD ? "its owner" : "someone with the right to");
	tpu_text_printf(&add_advice(answer, "to release it")->command, "scontrol release %s",
			tpu_job_operand(job).text);
}

static void explain_gate(struct answer *answer, const struct tpu_queue *queue)
{
	const struct tpu_job *job = answer->job;
	struct tpu_text *text = &answer->summary;

	switch (answer->gate) {
	case TPU_GATE_HELD:
		explain_hold(answer);
		break;
	case TPU_GATE_DEPENDENCY:
		tpu_text_printf(text, "it waits for its dependency %.200s", job->dependency);
		break;
	case TPU_GATE_BEGIN_TIME:
		tpu_text_printf(text, "it may not start before %s",
				tpu_timestamp_format(job->eligible_time).text);
		break;
	case TPU_GATE_CLEANING:
		tpu_text_printf(text, "its last attempt is being cleaned up");
		break;
	case TPU_GATE_ARRAY_LIMIT:
		tpu_text_printf(text, "array %u is at its limit of %u running task%s (%%%u)",
				job->array.job_id, job->array.limit, tpu_plural(job->array.limit),
				job->array.limit);
		tpu_text_printf(&add_advice(answer, "to allow one more")->command,
				"scontrol update job %u arraytaskthrottle=%u", job->array.job_id,
				job->array.limit + 1);
		break;
	case TPU_GATE_RESERVATION:
		tpu_text_printf(text, "its reservation %.64s begins at %s", job->reservation,
				tpu_timestamp_format(tpu_reservations_find(&queue->reservations,
									   job->reservation)
							     ->start)
					.text);
		break;
	default:
		tpu_text_printf(text, "Slurm holds it back whatever is free, for the reason %.200s",
				job->reason);
	}
	tpu_make_printable(text->data);
}

static void explain_hosts(struct answer *answer, struct tpu_queue *queue)
{
	const struct tpu_snapshot *snapshot = &answer->snapshot;
	const struct tpu_explanation *explanation = &answer->explanation;
	const struct tpu_job *job = answer->job;
	struct tpu_text *text = &answer->summary;
	size_t place = 0;

	while (queue->waiting[place].job != job)
		place++;
	tpu_queue_explain(queue, place, tpu_snapshot_job_ids(snapshot), &answer->explanation);
	tpu_explanation_summarise(&snapshot->config->inventory, explanation, TPU_MAX_OBSTACLES,
				  text);
	tpu_explanation_advise(explanation, &job->record, tpu_job_operand(job).text, text);
	if (place >= queue->max_planned)
		tpu_text_printf(text, "; %zu jobs come first, more than backfill looks at", place);
	if (job->het_leader)
		tpu_text_printf(text, "; all its components must start together");
	if (snapshot->controller.hides_jobs && getuid() &&
	    getuid() != snapshot->controller.slurm_user)
		tpu_text_printf(text, "; jobs that are hidden from you may come first, which its "
				      "SystemComment allows for");
	if (explanation->shorter.minutes)
		add_way_in(answer, "to take the time limit", explanation->shorter);
	if (explanation->would_start.n_axes)
		add_way_in(answer, "to take the shape",
			   (struct tpu_way_in){ .shape = explanation->would_start });
}

static enum tpu_status explain(struct answer *answer, struct tpu_error *err)
{
	struct tpu_queue queue = { 0 };
	enum tpu_status status = tpu_snapshot_plan(&answer->snapshot, true, err);

	if (status == TPU_OK)
		status = tpu_queue_load(&answer->snapshot, SIZE_MAX, &queue, err);
	if (status == TPU_OK) {
		answer->is_explained = true;
		answer->gate = tpu_queue_gate(&queue, answer->job);
		if (answer->gate)
			explain_gate(answer, &queue);
		else
			explain_hosts(answer, &queue);
	}
	tpu_queue_clear(&queue);
	return status;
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
		printf("job %s %s\n", job->label.text, clause);
		return;
	}
	reason = tpu_strdup(job->reason);
	tpu_make_printable(reason);
	printf("job %s is pending (%s)\n", job->label.text, reason);
	free(reason);
	while (*clause) {
		const char *end = strstr(clause, "; ");
		int length = end ? (int)(end - clause) : (int)strlen(clause);

		printf("  %.*s\n", length, clause);
		clause += length + (end ? strlen("; ") : 0);
	}
	for (const struct advice *advice = answer->advice;
	     advice < answer->advice + answer->n_advice; advice++)
		if (!strstr(tpu_text_peek(&answer->summary), advice->command.data))
			printf("  %s: %s\n", advice->purpose, advice->command.data);
	if (!answer->gate && job->start_time > answer->snapshot.now)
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
	if (*obstacle->name.text)
		tpu_json_set_string(item, obstacle->job_id ? "squeue_id" : "reservation",
				    obstacle->name.text);
	add_time(item, "from", obstacle->from);
	add_time(item, "until", obstacle->until);
}

static void add_all_advice(const struct answer *answer, struct json_object *list)
{
	for (size_t i = 0; i < answer->n_advice; i++) {
		const struct advice *advice = &answer->advice[i];
		struct json_object *item = tpu_json_push_object(list);

		tpu_json_set_string(item, "command", advice->command.data);
		if (advice->way.shape.n_axes)
			tpu_json_set_string(item, "topology",
					    tpu_shape_name(advice->way.shape).text);
		if (advice->way.minutes)
			tpu_json_set_int(item, "time_limit_minutes", advice->way.minutes);
	}
}

static void add_explanation(const struct answer *answer, struct json_object *root)
{
	const struct tpu_explanation *explanation = &answer->explanation;
	struct json_object *obstacles = tpu_json_add_array(root, "obstacles");
	const struct tpu_target *target = &answer->job->record.target;

	tpu_json_set_string(root, "waits_for", tpu_gate_names[answer->gate]);
	tpu_json_set_string(root, "topology", tpu_shape_name(target->shape).text);
	tpu_json_set_int(root, "slices", target->min_slices);
	add_all_advice(answer, tpu_json_add_array(root, "advice"));
	if (explanation->pod)
		tpu_json_set_string(root, "pod", explanation->pod->name);
	if (!answer->gate)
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
	tpu_json_set_string(root, "squeue_id", answer->job->label.text);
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
		.operands = "[JOB]",
		.max_operands = 1,
		.description =
			"Say what a pending job waits for, and the longest time limit and largest\n"
			"shape that would start now. With no job, say what waits, what is idle,\n"
			"what stands between them, and which command would free most.",
		.examples = "tpuslice why 71\n"
			    "tpuslice why 80_3 --json\n"
			    "tpuslice why\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;
	struct answer answer = { 0 };
	int exit_status = TPU_EXIT_OK;
	struct tpu_error err;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (!arguments.n_operands)
		return tpu_why_pod(as_json);
	if (find_answer(arguments.operands[0], &answer, &err) != TPU_OK)
		exit_status = tpu_cli_fail(&err);
	else if (as_json)
		exit_status = print_json(&answer);
	else
		print_text(&answer);
	tpu_text_clear(&answer.summary);
	while (answer.n_advice)
		tpu_text_clear(&answer.advice[--answer.n_advice].command);
	tpu_snapshot_clear(&answer.snapshot);
	return exit_status;
}
