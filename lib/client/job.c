#include "lib/client/job.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/client/controller.h"
#include "lib/client/rpc.h"

#define SHOW (SHOW_ALL | SHOW_LOCAL)

static enum tpu_job_state plain_state(uint32_t state)
{
	switch (state & JOB_STATE_BASE) {
	case JOB_PENDING:
		return TPU_JOB_PENDING;
	case JOB_RUNNING:
		return TPU_JOB_RUNNING;
	case JOB_SUSPENDED:
		return TPU_JOB_SUSPENDED;
	case JOB_COMPLETE:
		return TPU_JOB_COMPLETED;
	case JOB_CANCELLED:
		return TPU_JOB_CANCELLED;
	case JOB_NODE_FAIL:
		return TPU_JOB_NODE_FAIL;
	case JOB_PREEMPTED:
		return TPU_JOB_PREEMPTED;
	case JOB_TIMEOUT:
	case JOB_DEADLINE:
		return TPU_JOB_TIMEOUT;
	default:
		return TPU_JOB_FAILED;
	}
}

static bool is_unhindered(uint32_t reason)
{
	return reason == WAIT_NO_REASON || reason == WAIT_PRIORITY || reason == WAIT_RESOURCES ||
	       reason == WAIT_NODE_NOT_AVAIL;
}

static enum tpu_wait wait_of(uint32_t reason)
{
	if (reason == WAIT_HELD_USER)
		return TPU_WAIT_OWN_HOLD;
	return is_unhindered(reason) || reason == WAIT_RESERVATION || reason == WAIT_TIME ||
			       reason == WAIT_CLEANING || reason == WAIT_DEPENDENCY ||
			       reason == WAIT_ARRAY_TASK_LIMIT || reason == WAIT_PROLOG
		       ? TPU_WAIT_HOSTS
		       : TPU_WAIT_OTHER;
}

/* From a list such as "1,4-7%2" or "0-8:2". libslurm cuts a long one short, and so the count. */
static uint32_t count_tasks(const char *list)
{
	unsigned long n_tasks = 0;
	char *end;

	do {
		unsigned long first = strtoul(list, &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
		unsigned long step = *end == ':' ? strtoul(end + 1, &end, 10) : 1;

		n_tasks += last > first && step ? (last - first) / step + 1 : 1;
		list = end + 1;
	} while (*end == ',');
	return n_tasks;
}

static void name_job(const slurm_job_info_t *info, struct tpu_job *job)
{
	const char *tasks = info->array_task_str;
	char *label = job->label.text;
	size_t size = sizeof(job->label.text);

	job->array.n_tasks = tasks ? count_tasks(tasks) : 1;
	if (tasks || info->array_task_id != NO_VAL) {
		job->array.job_id = info->array_job_id;
		job->array.task = tasks ? strtoul(tasks, NULL, 10) : info->array_task_id;
		job->array.limit = info->array_max_tasks;
	}
	if (tasks)
		snprintf(label, size, strlen(tasks) > 24 ? "%u_[%.21s...]" : "%u_[%.24s]",
			 job->array.job_id, tasks);
	else if (job->array.job_id)
		job->label = tpu_job_operand(job);
	else if (info->het_job_id)
		snprintf(label, size, "%u+%u", info->het_job_id, info->het_job_offset);
	else
		snprintf(label, size, "%u", job->id);
}

struct tpu_name tpu_job_operand(const struct tpu_job *job)
{
	struct tpu_name name = job->label;

	if (job->array.job_id)
		snprintf(name.text, sizeof(name.text), "%u_%u", job->array.job_id, job->array.task);
	return name;
}

static void copy_job(const slurm_job_info_t *info, struct tpu_job *job)
{
	enum tpu_status record_status;

	*job = (struct tpu_job){
		.id = compat_job_id(info),
		.user = info->user_id,
		.name = tpu_rpc_copy(info->name),
		.partition = tpu_rpc_copy(info->partition),
		.account = tpu_rpc_copy(info->account),
		.comment = tpu_rpc_copy(info->comment),
		.work_dir = tpu_rpc_copy(info->work_dir),
		.command = tpu_rpc_copy(info->command),
		.exit_status = WIFEXITED(info->exit_code) ? WEXITSTATUS(info->exit_code) : 1,
		.state = plain_state(info->job_state),
		.configuring = info->job_state & JOB_CONFIGURING,
		.powering_up = info->job_state & JOB_POWER_UP_NODE,
		.completing = info->job_state & JOB_COMPLETING,
		.preempted = info->preempt_time,
		.batch = info->batch_flag,
		.requeue = info->batch_flag && info->requeue,
		.het_leader = info->het_job_id,
		.cron = info->bitflags & CRON_JOB,
		.step_failed = info->derived_ec,
		.dependent = info->bitflags & JOB_DEPENDENT,
		.unhindered = is_unhindered(info->state_reason),
		.has_reservation = info->resv_name && *info->resv_name,
		.wait = wait_of(info->state_reason),
		.reservation = tpu_rpc_copy(info->resv_name),
		.dependency = tpu_rpc_copy(info->dependency),
		.planned_hosts = tpu_rpc_copy(info->sched_nodes),
		.least_minutes = info->time_min >= NO_VAL ? 0 : info->time_min,
		.submit_time = info->submit_time,
		.restart_count = info->restart_cnt,
		.priority = info->priority,
		.reason = tpu_rpc_copy(info->state_desc ? info->state_desc
							: compat_reason_name(info->state_reason)),
		.system_comment = tpu_rpc_copy(info->system_comment),
		.hosts = tpu_rpc_copy(info->nodes),
		.n_hosts = info->num_nodes,
		.excluded_hosts = tpu_rpc_copy(info->exc_nodes),
		.required_hosts = tpu_rpc_copy(info->req_nodes),
		.features = tpu_rpc_copy(info->features),
		.eligible_time = MAX(info->submit_time, info->eligible_time),
		.time_limit_minutes = info->time_limit >= NO_VAL ? 0 : info->time_limit,
		.start_time = info->start_time,
		.end_time = info->end_time,
		.record_hash = tpu_hash(info->admin_comment ? info->admin_comment : ""),
	};
	name_job(info, job);
	record_status = tpu_job_record_read(info->admin_comment, &job->record, NULL);
	job->has_record = record_status == TPU_OK;
	job->record_unreadable = record_status == TPU_BAD_INPUT;
}

/* The answer holds every task of an array and every component of a heterogeneous job. */
static enum tpu_status load_family(uint32_t id, job_info_msg_t **family, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);
	int result, n_tries = 0;

	if (status != TPU_OK)
		return status;
	do
		result = slurm_load_job(family, compat_job(id), SHOW);
	while (tpu_rpc_was_cut_off(result, &n_tries));
	return tpu_rpc_status(result, err, "read job %u", id);
}

enum tpu_status tpu_job_load(uint32_t id, struct tpu_job *job, struct tpu_error *err)
{
	job_info_msg_t *family = NULL;
	enum tpu_status status = load_family(id, &family, err);

	*job = (struct tpu_job){ 0 };
	if (status != TPU_OK)
		return status;
	status = TPU_NOT_FOUND;
	for (uint32_t i = 0; i < family->record_count && status == TPU_NOT_FOUND; i++) {
		if (compat_job_id(&family->job_array[i]) == id) {
			copy_job(&family->job_array[i], job);
			status = TPU_OK;
		}
	}
	compat_free_jobs(family);
	if (status == TPU_NOT_FOUND)
		return tpu_fail(err, status, "slurmctld no longer knows job %u", id);
	return status;
}

enum tpu_status tpu_job_load_attempt(uint32_t id, uint32_t restart_count, struct tpu_job *job,
				     struct tpu_error *err)
{
	enum tpu_status status = tpu_job_load(id, job, err);

	if (status != TPU_OK || (tpu_job_holds_hosts(job) && job->restart_count == restart_count))
		return status;
	tpu_job_clear(job);
	return tpu_fail(err, TPU_NOT_FOUND, "attempt %u of job %u has ended", restart_count, id);
}

enum tpu_status tpu_job_load_interrupted(uint32_t id, struct tpu_job *job,
					 struct tpu_failure *failure, struct tpu_error *err)
{
	job_info_msg_t *family = NULL;
	enum tpu_status status = load_family(id, &family, err);

	*job = (struct tpu_job){ 0 };
	if (status != TPU_OK)
		return status;
	status = TPU_NOT_FOUND;
	for (uint32_t i = 0; i < family->record_count && status == TPU_NOT_FOUND; i++) {
		const slurm_job_info_t *info = &family->job_array[i];
		const struct tpu_attempt *attempt;

		if (compat_job_id(info) != id && info->het_job_id != id)
			continue;
		copy_job(info, job);
		status = TPU_OK;
		attempt = tpu_history_back(&job->record.history, 0);
		if (attempt && failure && job->id == id)
			*failure = attempt->failure;
		if (!(attempt && tpu_cause_is(attempt->cause, TPU_RESTARTS))) {
			tpu_job_clear(job);
			status = TPU_NOT_FOUND;
		}
	}
	compat_free_jobs(family);
	if (status == TPU_NOT_FOUND)
		return tpu_fail(err, status, "job %u is not interrupted", id);
	return status;
}

static enum tpu_status resolve_task(uint32_t task, uint32_t *id, struct tpu_error *err)
{
	job_info_msg_t *family = NULL;
	enum tpu_status status = load_family(*id, &family, err);

	if (status != TPU_OK)
		return status;
	status = TPU_NOT_FOUND;
	for (uint32_t i = 0; i < family->record_count; i++) {
		const slurm_job_info_t *info = &family->job_array[i];

		/* Tasks that have not started share one record. */
		if (info->array_task_id == task || (info->array_task_str && status != TPU_OK)) {
			*id = compat_job_id(info);
			status = TPU_OK;
		}
	}
	compat_free_jobs(family);
	return status == TPU_OK ? TPU_OK
				: tpu_fail(err, status, "job %u has no task %u", *id, task);
}

enum tpu_status tpu_job_resolve(const char *text, uint32_t *id, struct tpu_error *err)
{
	size_t length = strcspn(text, "_+");
	char head[sizeof("4294967295")] = "";
	uint64_t number;
	uint64_t part = 0;

	if (length < sizeof(head))
		memcpy(head, text, length);
	if (!tpu_parse_number(head, INT32_MAX, &number) || !number ||
	    (text[length] && !tpu_parse_number(text + length + 1, INT32_MAX, &part)))
		return tpu_fail(err, TPU_BAD_INPUT,
				"\"%.40s\" is no job id; write 12, 12_3 or 12+1", text);
	*id = number;
	if (text[length] == '_')
		return resolve_task(part, id, err);
	*id += part;
	return TPU_OK;
}

void tpu_job_clear(struct tpu_job *job)
{
	free(job->name);
	free(job->partition);
	free(job->account);
	free(job->comment);
	free(job->work_dir);
	free(job->command);
	free(job->reason);
	free(job->system_comment);
	free(job->hosts);
	free(job->excluded_hosts);
	free(job->required_hosts);
	free(job->features);
	free(job->reservation);
	free(job->dependency);
	free(job->planned_hosts);
	tpu_job_record_clear(&job->record);
	*job = (struct tpu_job){ 0 };
}

static int compare_ids(const void *left, const void *right)
{
	const struct tpu_job *a = left;
	const struct tpu_job *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

static void take_jobs(job_info_msg_t *all, struct tpu_jobs *jobs)
{
	jobs->update_time = all->last_update;
	jobs->items = tpu_alloc(all->record_count, sizeof(*jobs->items));
	for (; jobs->count < all->record_count; jobs->count++)
		copy_job(&all->job_array[jobs->count], &jobs->items[jobs->count]);
	compat_free_jobs(all);
	qsort(jobs->items, jobs->count, sizeof(*jobs->items), compare_ids);
}

/* With no change since that time, update_time stays 0. */
static enum tpu_status load_since(time_t since, bool only_own, struct tpu_jobs *jobs,
				  struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);
	job_info_msg_t *all = NULL;

	*jobs = (struct tpu_jobs){ 0 };
	if (status != TPU_OK)
		return status;
	status = tpu_rpc_status(
		only_own ? slurm_load_job_user(&all, getuid(), SHOW)
			 : tpu_rpc_unless_unchanged(slurm_load_jobs(since, &all, SHOW)),
		err, "read the jobs");
	if (status != TPU_OK || !all)
		return status;
	take_jobs(all, jobs);
	return TPU_OK;
}

enum tpu_status tpu_jobs_load_family(uint32_t id, struct tpu_jobs *jobs, struct tpu_error *err)
{
	job_info_msg_t *family = NULL;
	enum tpu_status status = load_family(id, &family, err);

	*jobs = (struct tpu_jobs){ 0 };
	if (status == TPU_OK)
		take_jobs(family, jobs);
	return status;
}

enum tpu_status tpu_jobs_load(struct tpu_jobs *jobs, struct tpu_error *err)
{
	return load_since(0, false, jobs, err);
}

enum tpu_status tpu_jobs_load_own(struct tpu_jobs *jobs, struct tpu_error *err)
{
	return load_since(0, true, jobs, err);
}

enum tpu_status tpu_jobs_refresh(struct tpu_jobs *jobs, bool *changed, struct tpu_error *err)
{
	struct tpu_jobs fresh;
	enum tpu_status status = load_since(jobs->update_time, false, &fresh, err);

	*changed = fresh.update_time;
	if (*changed) {
		tpu_jobs_clear(jobs);
		*jobs = fresh;
	}
	return status;
}

const struct tpu_job *tpu_jobs_find(const struct tpu_jobs *jobs, uint32_t id)
{
	struct tpu_job key = { .id = id };

	if (!jobs->count)
		return NULL;
	return bsearch(&key, jobs->items, jobs->count, sizeof(key), compare_ids);
}

void tpu_jobs_clear(struct tpu_jobs *jobs)
{
	for (size_t i = 0; i < jobs->count; i++)
		tpu_job_clear(&jobs->items[i]);
	free(jobs->items);
	*jobs = (struct tpu_jobs){ 0 };
}

bool tpu_job_holds_hosts(const struct tpu_job *job)
{
	return job->state == TPU_JOB_RUNNING || job->state == TPU_JOB_SUSPENDED;
}

bool tpu_job_may_hide_fault(const struct tpu_job *job)
{
	const struct tpu_attempt *attempt = tpu_history_back(&job->record.history, 0);

	return (job->state == TPU_JOB_FAILED ||
		(job->state == TPU_JOB_COMPLETED && job->step_failed && job->batch)) &&
	       !(attempt && tpu_cause_is(attempt->cause, TPU_RESTARTS) &&
		 !tpu_cause_may_hide_fault(attempt->cause));
}

/* Frees the message. Returns Slurm's code. */
static int send_message(uint32_t id, char *message, char *excluded)
{
	job_desc_msg_t update;
	int result;

	slurm_init_job_desc_msg(&update);
	compat_job_id(&update) = id;
	update.admin_comment = message;
	update.exc_nodes = excluded;
	result = slurm_update_job(&update);
	free(message);
	return result;
}

enum tpu_status tpu_job_patch(uint32_t id, const struct tpu_patch *patch, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);

	if (status != TPU_OK)
		return status;
	return tpu_rpc_status(send_message(id, tpu_patch_write(patch), NULL), err, "update job %u",
			      id);
}

enum tpu_status tpu_job_patch_own(uint32_t id, const struct tpu_patch *patch, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);
	char *text = tpu_patch_write(patch);

	if (status == TPU_OK)
		status = tpu_rpc_status(send_message(id, NULL, text), err, "update job %u", id);
	free(text);
	return status;
}

enum tpu_status tpu_jobs_annotate(uint32_t carrier, const struct tpu_note *notes, size_t n_notes,
				  struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);
	int result;

	if (status != TPU_OK)
		return status;
	/* No such node exists, so a slurmctld without our plugin refuses, and stores nothing. */
	result = send_message(carrier, tpu_notes_write(notes, n_notes), "tpuslice-notes");
	if (result == SLURM_NO_CHANGE_IN_DATA || (result && errno == SLURM_NO_CHANGE_IN_DATA))
		return TPU_OK;
	return tpu_rpc_status(result, err, "tell why jobs wait");
}

enum tpu_status tpu_job_cancel(uint32_t id, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);

	if (status != TPU_OK)
		return status;
	status = tpu_rpc_status(slurm_kill_job(compat_job(id), SIGKILL, 0), err, "cancel job %u",
				id);
	return status == TPU_NOT_FOUND ? TPU_OK : status;
}

enum tpu_status tpu_job_requeue(uint32_t id, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);

	if (status != TPU_OK)
		return status;
	return tpu_rpc_status(slurm_requeue(compat_job(id), 0), err, "requeue job %u", id);
}
