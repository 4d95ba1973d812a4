#include "lib/policy/taskenv/position.h"

#include <stdlib.h>
#include <string.h>

#define MAX_STEP_HOSTS (1 << 20)

struct step_host {
	const char *name;
	uint32_t n_tasks;
};

struct step {
	struct tpu_names names;
	struct step_host *hosts; /* by name */
};

struct tpu_shape tpu_chip_block(uint32_t n_chips)
{
	uint32_t width = n_chips < 4 ? 1 : 2;

	return (struct tpu_shape){ 3, { width, n_chips / width, 1 } };
}

static int compare_hosts(const void *left, const void *right)
{
	return strcmp(((const struct step_host *)left)->name,
		      ((const struct step_host *)right)->name);
}

static bool read_task_counts(const char *text, struct step *step)
{
	size_t n_read = 0;
	char *end;

	do {
		unsigned long n_tasks = strtoul(text, &end, 10);
		unsigned long n_hosts = 1;

		if (tpu_starts_with(end, "(x")) {
			n_hosts = strtoul(end + strlen("(x"), &end, 10);
			if (*end++ != ')')
				return false;
		}
		if (!n_tasks || n_tasks > UINT16_MAX || n_hosts > step->names.count - n_read)
			return false;
		for (; n_hosts; n_hosts--, n_read++)
			step->hosts[n_read] =
				(struct step_host){ step->names.items[n_read], n_tasks };
		text = end + 1;
	} while (*end == ',');
	return !*end && n_read == step->names.count;
}

static enum tpu_status read_step(const struct tpu_task *task, struct step *step,
				 struct tpu_error *err)
{
	enum tpu_status status =
		tpu_hostlist_expand(task->step_hosts, MAX_STEP_HOSTS, &step->names, err);

	if (status)
		return status;
	step->hosts = tpu_alloc(step->names.count + 1, sizeof(*step->hosts));
	if (!read_task_counts(task->tasks_per_host, step))
		return tpu_fail(err, TPU_BAD_INPUT, "\"%.60s\" does not count the tasks on %.60s",
				task->tasks_per_host, task->step_hosts);
	qsort(step->hosts, step->names.count, sizeof(*step->hosts), compare_hosts);
	return TPU_OK;
}

static uint32_t tasks_on(const struct step *step, const char *name)
{
	struct step_host key = { .name = name };
	const struct step_host *host =
		bsearch(&key, step->hosts, step->names.count, sizeof(key), compare_hosts);

	return host ? host->n_tasks : 0;
}

/* Adds to the position what the step has of one slice. */
static enum tpu_status survey_slice(const struct tpu_granted_slice *slice, const struct step *step,
				    const char *own_host, struct tpu_position *position,
				    struct tpu_error *err)
{
	uint32_t n_hosts = tpu_shape_hosts(position->shape, position->host_chips);
	uint32_t n_present = 0;
	struct tpu_names hosts;
	enum tpu_status status = tpu_hostlist_expand(slice->hosts, n_hosts, &hosts, err);

	if (!status && hosts.count != n_hosts)
		status = tpu_fail(err, TPU_BAD_INPUT, "%.60s are not the %u hosts of a %s slice",
				  slice->hosts, n_hosts, tpu_shape_name(position->shape).text);
	for (uint32_t id = 0; !status && id < n_hosts; id++) {
		uint32_t n_tasks = tasks_on(step, hosts.items[id]);

		n_present += n_tasks > 0;
		position->uneven |= n_tasks && n_tasks != position->n_local;
		if (!position->slice && strcmp(hosts.items[id], own_host) == 0) {
			position->slice = slice;
			position->worker_id = id;
			position->slice_id = position->n_slices;
		}
	}
	if (n_present) {
		position->alone |= n_present < n_hosts;
		position->n_step_hosts += n_present;
		if (!position->n_slices++)
			position->first_worker = tpu_strdup(hosts.items[0]);
	}
	if (position->slice == slice)
		position->workers = hosts;
	else
		tpu_names_clear(&hosts);
	return status;
}

static enum tpu_status isolate(struct tpu_position *position, const char *host,
			       struct tpu_error *err)
{
	uint32_t n_axes = position->shape.n_axes;

	position->shape = tpu_chip_block(position->host_chips);
	position->shape.n_axes = n_axes;
	position->worker_id = 0;
	position->slice_id = 0;
	position->n_slices = 1;
	position->uneven = false;
	free(position->first_worker);
	position->first_worker = tpu_strdup(host);
	tpu_names_clear(&position->workers);
	return tpu_hostlist_expand(host, 1, &position->workers, err);
}

static enum tpu_status survey(const struct tpu_grant *grant, const struct tpu_task *task,
			      const struct step *step, struct tpu_position *position,
			      struct tpu_error *err)
{
	position->n_local = tasks_on(step, task->host);
	if (task->local_rank >= position->n_local)
		return tpu_fail(err, TPU_BAD_INPUT, "the step has no task %u on %.60s",
				task->local_rank, task->host);
	for (uint32_t i = 0; i < grant->n_slices; i++) {
		enum tpu_status status =
			survey_slice(&grant->slices[i], step, task->host, position, err);

		if (status)
			return status;
	}
	if (!position->slice)
		return tpu_fail(err, TPU_BAD_INPUT, "%.60s is in none of the job's slices",
				task->host);
	return position->alone ? isolate(position, task->host, err) : TPU_OK;
}

enum tpu_status tpu_position_find(const struct tpu_job_record *record, const struct tpu_task *task,
				  struct tpu_position *position, struct tpu_error *err)
{
	const struct tpu_grant *grant = &record->grant;
	uint32_t n_chips = tpu_shape_chips(grant->shape);
	enum tpu_status status = tpu_shape_check(record->request.generation, grant->shape, err);
	struct step step = { 0 };

	*position = (struct tpu_position){
		.shape = grant->shape,
		.host_chips = n_chips < record->chips_per_host ? n_chips : record->chips_per_host,
		.local_rank = task->local_rank,
	};
	if (!status && position->host_chips != TPU_HOST_CHIPS && position->host_chips != n_chips)
		status = tpu_fail(err, TPU_BAD_INPUT, "hosts of %u chips form no %s slice",
				  position->host_chips, tpu_shape_name(grant->shape).text);
	if (!status)
		status = read_step(task, &step, err);
	if (!status)
		status = survey(grant, task, &step, position, err);
	free(step.hosts);
	tpu_names_clear(&step.names);
	if (status)
		tpu_position_clear(position);
	return status;
}

void tpu_position_clear(struct tpu_position *position)
{
	tpu_names_clear(&position->workers);
	free(position->first_worker);
	*position = (struct tpu_position){ 0 };
}

struct tpu_chip_range tpu_position_chips(const struct tpu_position *position)
{
	return (struct tpu_chip_range){
		.first = position->local_rank * position->host_chips / position->n_local,
		.count = position->n_local < position->host_chips
				 ? position->host_chips / position->n_local
				 : 1,
	};
}
