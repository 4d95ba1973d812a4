/* What waits, what is idle, what stands between them, and the command that would free most. */
#include "tools/tpuslice/why/pod.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/client/snapshot/capacity.h"
#include "tools/tpuslice/view/view.h"
#include "tools/tpuslice/why/remedy.h"

#define MAX_PLANNED 64
#define MAX_CUBES_TOLD 10

static const char *const gate_words[TPU_GATE_KINDS] = {
	[TPU_GATE_NONE] = "hosts",
	[TPU_GATE_HELD] = "a hold to be released",
	[TPU_GATE_DEPENDENCY] = "a dependency",
	[TPU_GATE_BEGIN_TIME] = "a begin time",
	[TPU_GATE_CLEANING] = "the clean-up after a restart",
	[TPU_GATE_ARRAY_LIMIT] = "an array's limit",
	[TPU_GATE_RESERVATION] = "a reservation to begin",
	[TPU_GATE_SLURM] = "a limit of Slurm's",
};

/* It is built as text and as JSON at once, and one of them is printed. */
struct report {
	struct tpu_snapshot snapshot;
	struct tpu_queue queue;
	struct tpu_text text;
	struct json_object *root;
};

static void tell_waiting(struct report *report)
{
	struct json_object *list = tpu_json_add_array(report->root, "waiting");
	uint64_t n_jobs[TPU_GATE_KINDS] = { 0 }, n_hosts[TPU_GATE_KINDS] = { 0 };

	for (size_t i = 0; i < report->snapshot.jobs.count; i++) {
		const struct tpu_job *job = &report->snapshot.jobs.items[i];
		const struct tpu_target *target = &job->record.target;
		enum tpu_gate gate;

		if (job->state != TPU_JOB_PENDING || !job->has_record)
			continue;
		gate = tpu_queue_gate(&report->queue, job);
		n_jobs[gate] += job->array.n_tasks;
		n_hosts[gate] += (uint64_t)job->array.n_tasks * target->min_slices *
				 tpu_shape_hosts(target->shape, job->record.chips_per_host);
	}
	for (size_t gate = 0; gate < TPU_GATE_KINDS; gate++) {
		struct json_object *item;

		if (!n_jobs[gate])
			continue;
		item = tpu_json_push_object(list);
		tpu_json_set_string(item, "waits_for", tpu_gate_names[gate]);
		tpu_json_set_int(item, "jobs", (int64_t)n_jobs[gate]);
		tpu_json_set_int(item, "hosts", (int64_t)n_hosts[gate]);
		tpu_text_printf(&report->text, "%zu job%s of %zu host%s in all wait%s for %s.\n",
				(size_t)n_jobs[gate], tpu_plural(n_jobs[gate]),
				(size_t)n_hosts[gate], tpu_plural(n_hosts[gate]),
				n_jobs[gate] == 1 ? "s" : "", gate_words[gate]);
	}
	if (!json_object_array_length(list))
		tpu_text_printf(&report->text, "No TPU job waits.\n");
}

static void tell_first(struct report *report)
{
	const struct tpu_queue *queue = &report->queue;
	struct tpu_explanation explanation;
	struct tpu_text summary = { 0 };
	struct json_object *first;
	size_t place = 0;

	while (place < queue->n_waiting && !queue->waiting[place].job->has_record)
		place++;
	if (place == queue->n_waiting)
		return;
	tpu_queue_explain(&report->queue, place, tpu_snapshot_job_ids(&report->snapshot),
			  &explanation);
	tpu_explanation_summarise(&report->snapshot.config->inventory, &explanation, 2, &summary);
	first = tpu_json_add_object(report->root, "first");
	tpu_json_set_int(first, "job", queue->waiting[place].job->id);
	tpu_json_set_string(first, "summary", summary.data);
	tpu_text_printf(&report->text, "The first, job %s, %s.\n",
			queue->waiting[place].job->label.text, summary.data);
	tpu_text_clear(&summary);
}

static void tell_count(struct report *report, struct json_object *object, const char *key,
		       uint32_t count, const char *words)
{
	tpu_json_set_int(object, key, count);
	if (count)
		tpu_text_printf(&report->text, "; %u %s", count, words);
}

/* From a snapshot of its own, since planning has freed reserved hosts and left kept ones free. */
static void tell_idle(struct report *report)
{
	const struct tpu_inventory *inventory = &report->snapshot.config->inventory;
	struct json_object *list = tpu_json_add_array(report->root, "pods");
	struct tpu_snapshot shown = report->snapshot;
	struct tpu_capacity *capacities;

	shown.partitions = (struct tpu_slurm_partitions){ 0 };
	tpu_snapshot_derive(&shown);
	tpu_snapshot_show_claims(&shown);
	capacities = tpu_capacities_create(&shown, 0);
	for (uint32_t pod = 0; pod < inventory->n_pods; pod++) {
		const struct tpu_capacity *capacity = &capacities[pod];
		const uint32_t *n = capacity->n_by_use;
		uint32_t n_idle =
			n[TPU_USE_FREE] + n[TPU_USE_SPARE] + n[TPU_USE_KEPT] + n[TPU_USE_RESERVED];
		struct json_object *item = tpu_json_push_object(list);

		tpu_json_set_string(item, "name", inventory->pods[pod].name);
		tpu_json_set_int(item, "hosts", capacity->n_hosts);
		tpu_json_set_int(item, "idle", n_idle);
		tpu_text_printf(&report->text, "%s: %u of %u hosts are idle",
				inventory->pods[pod].name, n_idle, capacity->n_hosts);
		tell_count(report, item, "stranded", capacity->n_stranded,
			   "of them in split cubes");
		tell_count(report, item, "kept", n[TPU_USE_KEPT], "kept for a job");
		tell_count(report, item, "spare", n[TPU_USE_SPARE], "spare");
		tell_count(report, item, "reserved", n[TPU_USE_RESERVED], "reserved");
		tell_count(report, item, "out", capacity->n_out, "more out of service");
		tell_count(report, item, "foreign", n[TPU_USE_FOREIGN],
			   "more in slices formed outside Slurm");
		tpu_text_printf(&report->text, ".\n");
	}
	tpu_capacities_destroy(capacities, inventory->n_pods);
	tpu_snapshot_underive(&shown);
}

static void tell_job(struct report *report, const struct tpu_job *job, struct json_object *jobs,
		     struct tpu_text *line)
{
	const struct passwd *owner = getpwuid(job->user);
	struct json_object *item = tpu_json_push_object(jobs);

	tpu_json_set_int(item, "job", job->id);
	tpu_json_set_string(item, "squeue_id", job->label.text);
	tpu_text_printf(line, "; job ");
	tpu_view_describe_job(&(struct tpu_view){ .snapshot = &report->snapshot }, job, line);
	if (job->end_time - report->snapshot.now >= TPU_IN_SIGHT_S)
		tpu_text_printf(line, ", no time limit");
	if (owner)
		tpu_text_printf(line, ", of %s", owner->pw_name);
}

static void tell_split(struct report *report, const struct tpu_split_cube *split,
		       struct json_object *item, struct tpu_text *line)
{
	const struct tpu_snapshot *snapshot = &report->snapshot;
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	struct json_object *jobs = tpu_json_add_array(item, "jobs");
	struct json_object *out = tpu_json_add_array(item, "out");
	uint32_t first_host = split->cube * TPU_CUBE_HOSTS;

	tpu_json_set_string(item, "cube", inventory->cubes[split->cube].name);
	tpu_json_set_int(item, "idle", __builtin_popcount(split->idle));
	tpu_text_printf(line, "  %s has %d idle", inventory->cubes[split->cube].name,
			__builtin_popcount(split->idle));
	tpu_for_each_place(place, split->busy) {
		const struct tpu_job *job = tpu_job_first_at(snapshot, split->cube, place);

		if (job)
			tell_job(report, job, jobs, line);
	}
	if (split->busy && !json_object_array_length(jobs))
		tpu_text_printf(line, "; other work");
	tpu_for_each_place(place, split->out) {
		const struct tpu_host_view *host = &snapshot->hosts[first_host + place];
		const char *name = inventory->hosts[first_host + place].name;

		json_object_array_add(out, json_object_new_string(name));
		if (json_object_array_length(out) == 1)
			tpu_text_printf(line, "; %s is %s (%.80s)", name,
					tpu_health_names[host->health],
					host->node ? host->node->reason : "unknown to Slurm");
	}
	if (json_object_array_length(out) > 1)
		tpu_text_printf(line, ", and %zu more are out", json_object_array_length(out) - 1);
}

static void tell_splits(struct report *report, const struct tpu_split_cube *cubes, size_t n_cubes)
{
	struct json_object *list = tpu_json_add_array(report->root, "split_cubes");

	if (n_cubes)
		tpu_text_printf(&report->text, "Split cubes:\n");
	for (size_t i = 0; i < n_cubes; i++) {
		struct tpu_text line = { 0 };

		tell_split(report, &cubes[i], tpu_json_push_object(list), &line);
		tpu_make_printable(line.data);
		if (i < MAX_CUBES_TOLD)
			tpu_text_printf(&report->text, "%s\n", line.data);
		tpu_text_clear(&line);
	}
	if (n_cubes > MAX_CUBES_TOLD)
		tpu_text_printf(&report->text, "  and %zu more\n", n_cubes - MAX_CUBES_TOLD);
}

static void tell_remedy(struct report *report, struct tpu_remedy remedy)
{
	struct json_object *object, *commands;

	if (!remedy.n_hosts) {
		if (report->queue.n_waiting)
			tpu_text_printf(&report->text, "No move or repair within a split cube "
						       "would start one of the jobs.\n");
		return;
	}
	object = tpu_json_add_object(report->root, "remedy");
	tpu_json_set_int(object, "hosts", remedy.n_hosts);
	tpu_json_set_bool(object, "needs_repair", remedy.needs_repair);
	commands = tpu_json_add_array(object, "commands");
	tpu_text_printf(&report->text, "To start waiting jobs on %u host%s%s%s:\n", remedy.n_hosts,
			tpu_plural(remedy.n_hosts),
			remedy.needs_repair ? ", once the hosts are sound" : "",
			remedy.moves ? " (a job that is moved is warned, and restarts)" : "");
	for (char *rest = remedy.commands.data; *rest;) {
		const char *command = strsep(&rest, "\n");

		json_object_array_add(commands, json_object_new_string(command));
		tpu_text_printf(&report->text, "  %s\n", command);
	}
	tpu_text_clear(&remedy.commands);
}

static void tell(struct report *report)
{
	struct tpu_split_cube *cubes;
	size_t n_cubes = tpu_find_split_cubes(&report->snapshot, &cubes);

	tell_waiting(report);
	tell_first(report);
	tell_idle(report);
	tell_splits(report, cubes, n_cubes);
	tell_remedy(report, tpu_find_remedy(&report->queue, cubes, n_cubes));
	free(cubes);
}

int tpu_why_pod(bool as_json)
{
	struct report report = { .root = json_object_new_object() };
	struct tpu_error err;
	enum tpu_status status = tpu_snapshot_load(&report.snapshot, &err);
	int exit_status = TPU_EXIT_OK;

	if (status == TPU_OK)
		status = tpu_snapshot_plan(&report.snapshot, true, &err);
	if (status == TPU_OK)
		status = tpu_queue_load(&report.snapshot, MAX_PLANNED, &report.queue, &err);
	if (status == TPU_OK)
		tell(&report);
	if (status != TPU_OK)
		exit_status = tpu_cli_fail(&err);
	else if (as_json)
		exit_status = tpu_cli_print_json(json_object_get(report.root));
	else
		fputs(tpu_text_peek(&report.text), stdout);
	json_object_put(report.root);
	tpu_text_clear(&report.text);
	tpu_queue_clear(&report.queue);
	tpu_snapshot_clear(&report.snapshot);
	return exit_status;
}
