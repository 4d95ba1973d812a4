#include "tools/tpuslice/sweep.h"

#include <stdio.h>
#include <stdlib.h>

#include "lib/base/array.h"
#include "lib/client/job.h"
#include "lib/policy/recovery/story.h"
#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/table.h"

static const char *const state_names[] = {
	[TPU_JOB_PENDING] = "PENDING",     [TPU_JOB_RUNNING] = "RUNNING",
	[TPU_JOB_SUSPENDED] = "SUSPENDED", [TPU_JOB_COMPLETED] = "COMPLETED",
	[TPU_JOB_CANCELLED] = "CANCELLED", [TPU_JOB_FAILED] = "FAILED",
	[TPU_JOB_NODE_FAIL] = "NODE_FAIL", [TPU_JOB_PREEMPTED] = "PREEMPTED",
	[TPU_JOB_TIMEOUT] = "TIMEOUT",
};

struct task {
	const struct tpu_attempt *last;        /* NULL before its first start */
	const struct tpu_attempt *interrupted; /* the latest that was; may be NULL */
	time_t ran_s;
	time_t lost_s;
};

static struct task sum_up(const struct tpu_job *job)
{
	const struct tpu_history *history = &job->record.history;
	time_t now = job->state == TPU_JOB_PENDING || tpu_job_holds_hosts(job) ? time(NULL) : 0;
	struct task task = { .last = tpu_history_back(history, 0) };

	for (uint32_t i = 0; i < history->count; i++) {
		const struct tpu_attempt *attempt = &history->attempts[i];
		time_t end = attempt->end ? attempt->end : now;

		if (attempt->ready && end > attempt->ready)
			task.ran_s += end - attempt->ready;
		if (tpu_cause_is(attempt->cause, TPU_RESTARTS))
			task.interrupted = attempt;
		task.lost_s += tpu_history_lost_s(history, i, now);
	}
	return task;
}

static void add_row(struct tpu_table *table, const struct tpu_job *job)
{
	struct task task = sum_up(job);

	tpu_table_cell(table, "%s", job->label.text);
	tpu_table_cell(table, "%s", state_names[job->state]);
	tpu_table_cell(table, "%s",
		       task.last ? tpu_attempt_size(task.last).text
				 : tpu_shape_name(job->record.request.topology).text);
	tpu_table_cell(table, "%s", task.last ? task.last->cubes : "-");
	tpu_table_cell(table, "%u", job->restart_count);
	tpu_table_cell(table, "%s", task.last ? tpu_duration_name(task.ran_s).text : "-");
	tpu_table_cell(table, "%s", task.interrupted ? tpu_duration_name(task.lost_s).text : "-");
	tpu_table_cell(table, "%s", task.interrupted ? tpu_attempt_why(task.interrupted) : "-");
}

static void add_item(struct json_object *item, const struct tpu_job *job)
{
	struct task task = sum_up(job);

	tpu_json_set_int(item, "job", job->id);
	tpu_json_set_string(item, "squeue_id", job->label.text);
	tpu_json_set_int(item, "count", job->array.n_tasks);
	tpu_json_set_string(item, "state", state_names[job->state]);
	tpu_json_set_int(item, "restarts", job->restart_count);
	tpu_json_set_int(item, "ran_seconds", task.ran_s);
	tpu_json_set_int(item, "lost_seconds", task.lost_s);
	if (task.last)
		tpu_write_shape(item, "topology", task.last->shape);
	if (task.interrupted)
		tpu_json_set_string(item, "cause", tpu_cause_name(task.interrupted->cause));
}

static int compare_tasks(const void *left, const void *right)
{
	return TPU_ORDER(((const struct tpu_job *)left)->array.task,
			 ((const struct tpu_job *)right)->array.task);
}

/* In order. False, with nothing to clear, unless the operand is the id of a TPU job array. */
static bool load_tasks(const char *operand, struct tpu_jobs *tasks)
{
	uint64_t id;

	if (!tpu_parse_number(operand, INT32_MAX, &id) || !id ||
	    tpu_jobs_load_family(id, tasks, NULL) != TPU_OK)
		return false;
	if (!tasks->count || tasks->items[0].array.job_id != id || !tasks->items[0].has_record) {
		tpu_jobs_clear(tasks);
		return false;
	}
	qsort(tasks->items, tasks->count, sizeof(*tasks->items), compare_tasks);
	return true;
}

bool tpu_sweep_describe(const char *operand, struct json_object *report)
{
	struct json_object *list;
	struct tpu_jobs tasks;

	if (!load_tasks(operand, &tasks))
		return false;
	tpu_json_set_int(report, "array", tasks.items[0].array.job_id);
	list = tpu_json_add_array(report, "tasks");
	for (size_t i = 0; i < tasks.count; i++)
		add_item(tpu_json_push_object(list), &tasks.items[i]);
	tpu_jobs_clear(&tasks);
	return true;
}

bool tpu_sweep_print(const char *operand)
{
	struct tpu_table table = { .alignment = "llllrrrl" };
	struct tpu_text text = { 0 };
	struct tpu_jobs tasks;

	if (!load_tasks(operand, &tasks))
		return false;
	tpu_table_header(&table, "TASK|STATE|SHAPE|CUBES|RESTARTS|RAN|LOST|LAST INTERRUPTED BY");
	for (size_t i = 0; i < tasks.count; i++)
		add_row(&table, &tasks.items[i]);
	tpu_table_flush(&table, &text);
	fputs(tpu_text_peek(&text), stdout);
	tpu_text_clear(&text);
	tpu_jobs_clear(&tasks);
	return true;
}
