#include "select_tpuslice/slurm/stopping.h"

#define CRASHES (TPU_SLURM_SINCE(24, 11) && !TPU_SLURM_SINCE(25, 5))
#define HELD (1U << 31) /* in a count of a job's running scripts, which Slurm does not save */
#define KILLS_PROLOGS TPU_SLURM_SINCE(23, 11) /* to reconfigure */
#define GUARDED 2                             /* in wait_all_nodes, which a user sets to 0 or 1 */

void tpu_slurm_hold_epilogs(tpu_plan_release *plan_release)
{
	slurmctld_lock_t locks = { .job = WRITE_LOCK };
	list_itr_t *jobs;

	if (!CRASHES || !slurmctld_config.shutdown_time)
		return;
	lock_slurmctld(locks);
	jobs = list_iterator_create(job_list);
	for (job_record_t *job; (job = list_next(jobs));) {
		if (job->epilog_running) {
			job->prep_epilog_cnt |= HELD;
			plan_release(job->job_id, 0);
		}
	}
	list_iterator_destroy(jobs);
	unlock_slurmctld(locks);
}

void tpu_slurm_release_epilog(job_record_t *job)
{
#if CRASHES
	if (job->prep_epilog_cnt != HELD)
		return;
	job->prep_epilog_cnt = 0;
	job->epilog_running = false;
	if (!job->node_cnt && IS_JOB_COMPLETING(job)) {
		cleanup_completing(job);
		batch_requeue_fini(job);
	}
#else
	(void)job;
#endif
}

void tpu_slurm_guard_launch(job_record_t *job)
{
	if (KILLS_PROLOGS && job->batch_flag && !job->wait_all_nodes)
		job->wait_all_nodes = GUARDED;
}

bool tpu_slurm_hold_launch(job_record_t *job, tpu_plan_release *plan_release)
{
	if (!KILLS_PROLOGS || !job->details || job->details->prolog_running)
		return false;
	if (IS_JOB_CONFIGURING(job) && slurmctld_config.shutdown_time) {
		job->details->prolog_running = 1;
		job->prep_prolog_cnt = HELD;
		plan_release(job->job_id, 0);
		return true;
	}
	if (job->wait_all_nodes == GUARDED)
		job->wait_all_nodes = 0;
	return false;
}

void tpu_slurm_release_launch(job_record_t *job)
{
	if (job->prep_prolog_cnt != HELD)
		return;
	job->prep_prolog_cnt = job->details->prolog_running = 0;
	if (IS_JOB_CONFIGURING(job))
		prolog_slurmctld(job);
}
