#include "select_tpuslice/slurm/resize.h"

static void set_tasks(job_details_t *details, uint32_t n_hosts, uint32_t tasks_per_host)
{
	/* With --overcommit, Slurm accepts any number of tasks. */
	uint64_t n_tasks = MIN((uint64_t)n_hosts * tasks_per_host, INT32_MAX);
	uint32_t cpus_per_task = MAX(details->orig_cpus_per_task, 1);

	if (details->num_tasks)
		details->num_tasks = n_tasks;
	if (details->orig_cpus_per_task == NO_VAL16)
		cpus_per_task = 1;
	details->min_cpus = details->overcommit ? n_hosts : MIN(n_tasks * cpus_per_task, INT32_MAX);
	details->orig_min_cpus = details->min_cpus;
	details->max_cpus = details->orig_max_cpus = NO_VAL;
}

uint32_t tpu_job_tasks_per_host(const job_record_t *job)
{
	return job->details->ntasks_per_node == NO_VAL16 ? 0 : job->details->ntasks_per_node;
}

void tpu_job_fit_tasks(job_record_t *job, uint32_t n_hosts, bool has_range)
{
	if (tpu_job_tasks_per_host(job))
		set_tasks(job->details, n_hosts, tpu_job_tasks_per_host(job));
	else if (has_range || (job->details->num_tasks && job->details->num_tasks < n_hosts))
		set_tasks(job->details, n_hosts, 1);
}

void tpu_job_resize(job_record_t *job, const struct tpu_job_record *record)
{
	uint32_t slice_hosts = tpu_shape_hosts(record->target.shape, record->chips_per_host);
	job_details_t *details = job->details;
	uint32_t tasks_per_host = tpu_job_tasks_per_host(job);

	if (!tasks_per_host && record->request.smaller.count)
		tasks_per_host = 1;
	if (!tasks_per_host)
		tasks_per_host = MAX(details->num_tasks / MAX(details->min_nodes, 1), 1);
	details->min_nodes = record->target.min_slices * slice_hosts;
	details->max_nodes = tpu_record_most_hosts(record);
	set_tasks(details, details->min_nodes, tasks_per_host);
#if TPU_SLURM_SINCE(23, 11)
	FREE_NULL_BITMAP(details->job_size_bitmap);
#endif
	/* What the last scheduling pass found out was about the old size. */
	job->total_cpus = 0;
	job->node_cnt_wag = 0;
	xfree(job->sched_nodes);
	job_set_req_tres(job, false);
}
