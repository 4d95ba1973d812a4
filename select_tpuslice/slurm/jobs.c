#include "select_tpuslice/slurm/jobs.h"

#include "src/slurmctld/state_save.h"

#define MAX_UNSAVED_IDS 100000

void tpu_slurm_set_admin_comment(job_record_t *job, char *text)
{
	xfree(job->admin_comment);
	job->admin_comment = text;
	last_job_update = time(NULL);
	schedule_job_save();
}

void tpu_slurm_set_system_comment(job_record_t *job, char *text)
{
	xfree(job->system_comment);
	job->system_comment = text;
	last_job_update = time(NULL);
}

void tpu_slurm_setenv(job_record_t *job, const char *name, const char *format, ...)
{
	job_details_t *details = job->details;
	size_t length = strlen(name);
	char value[1024];
	va_list args;
	size_t slot;

	va_start(args, format);
	vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	for (slot = 0; slot < details->env_cnt; slot++) {
		if (strncmp(details->env_sup[slot], name, length) == 0 &&
		    details->env_sup[slot][length] == '=')
			break;
	}
	if (slot == details->env_cnt)
		xrecalloc(details->env_sup, ++details->env_cnt + 1, sizeof(char *));
	xfree(details->env_sup[slot]);
	details->env_sup[slot] = xstrdup_printf("%s=%s", name, value);
}

void tpu_slurm_add_script_variable(job_record_t *job, const char *assignment)
{
	for (uint32_t i = 0; i < job->spank_job_env_size; i++)
		if (xstrcmp(job->spank_job_env[i], assignment) == 0)
			return;
	xrecalloc(job->spank_job_env, job->spank_job_env_size + 2, sizeof(char *));
	job->spank_job_env[job->spank_job_env_size++] = xstrdup(assignment);
}

void tpu_slurm_require_all_nodes(job_record_t *job)
{
	job->wait_all_nodes = 1;
	job->kill_on_node_fail = 1;
}

void tpu_slurm_forget_last_attempt(job_record_t *job)
{
	job->derived_ec = 0;
	job->billable_tres = NO_VAL;
}

void tpu_slurm_note_activity(job_record_t *leader)
{
	leader->time_last_active = time(NULL);
}

void tpu_slurm_forestall_hold(job_record_t *job)
{
	/* Above 1 it counts toward MaxBatchRequeue. */
	job->batch_flag = MIN(job->batch_flag, 1);
#if TPU_SLURM_SINCE(25, 11)
	/* An expedited requeue ends in a hold unless a host was to blame. */
	if (job->bit_flags & EXPEDITED_REQUEUE)
		job->epilog_failed = true;
#endif
}

void tpu_slurm_make_exclusive(job_record_t *job)
{
	job->details->share_res = 0;
	job->details->whole_node = WHOLE_NODE_REQUIRED;
}

void tpu_slurm_note_choice(job_record_t *job, bitstr_t *nodes, uint32_t n_cpus, time_t start)
{
	if (start)
		job->start_time = start;
	job->total_cpus = n_cpus;
#if TPU_SLURM_SINCE(24, 11)
	/* Accounting limits are tested against it. */
	FREE_NULL_BITMAP(job->node_bitmap_preempt);
	job->node_bitmap_preempt = bit_copy(nodes);
#else
	(void)nodes;
#endif
}

void tpu_slurm_append_output(job_record_t *leader)
{
	leader->details->open_mode = OPEN_MODE_APPEND;
	tpu_slurm_setenv(leader, "SLURM_OPEN_MODE", "a");
}

void tpu_slurm_set_priority(job_record_t *job, uint32_t priority, bool fixed)
{
	job->priority = priority;
	job->direct_set_prio = fixed;
	/* A job in several partitions has one in each, which the priority plugin makes anew. */
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 5, 1) ||                                         \
	(SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 11, 7) && !TPU_SLURM_SINCE(25, 5))
	if (job->prio_mult)
		xfree(job->prio_mult->priority_array);
#elif TPU_SLURM_SINCE(24, 11)
	if (job->part_prio)
		xfree(job->part_prio->priority_array);
#else
	xfree(job->priority_array);
#endif
}

void tpu_slurm_hold(job_record_t *job, const char *why)
{
	job->priority = 0;
	job->state_reason = WAIT_HELD_USER;
	xfree(job->state_desc);
	job->state_desc = xstrdup(why);
}

void tpu_slurm_release(job_record_t *job, uint32_t priority)
{
	job->priority = priority;
	job->state_reason = WAIT_NO_REASON;
	xfree(job->state_desc);
}

uint32_t tpu_slurm_cut_time_limit(job_record_t *job, uint32_t used_s)
{
	uint32_t minutes = MIN(used_s / 60, job->time_limit - 1);

	if (job->time_limit >= NO_VAL || !job->time_limit)
		return 0;
	job->time_limit -= minutes;
	job->time_min = MIN(job->time_min, job->time_limit);
	return used_s - minutes * 60;
}

void tpu_slurm_forbid_requeue(job_record_t *job)
{
	job->details->requeue = 0;
}

static int set_begin_time(void *component, void *begin)
{
	job_record_t *job = component;

	if (job->details && IS_JOB_PENDING(job))
		job->details->begin_time = *(time_t *)begin;
	if (job->state_reason == WAIT_TIME)
		job->state_reason = WAIT_NO_REASON;
	return 0;
}

void tpu_slurm_set_begin_time(job_record_t *job, time_t begin)
{
	tpu_job_for_each_component(job, set_begin_time, &begin);
}

static int raise_restart_count(void *component, void *restart_count)
{
	job_record_t *job = component;

	job->restart_cnt = MAX(job->restart_cnt, *(uint32_t *)restart_count);
	return 0;
}

void tpu_slurm_raise_restart_count(job_record_t *job, uint32_t restart_count)
{
	tpu_job_for_each_component(job, raise_restart_count, &restart_count);
}

void tpu_slurm_retire_job_id(uint32_t job_id)
{
	/*
	 * Always takes one: Slurm passes over an id whose script is on disk, but is about to delete
	 * that. Once the sequence is past the id, the difference wraps around.
	 */
	for (int i = 0; i < MAX_UNSAVED_IDS; i++)
		if (job_id - get_next_job_id(false) > MAX_UNSAVED_IDS)
			return;
}
