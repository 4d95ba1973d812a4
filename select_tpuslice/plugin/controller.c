/* The one symbol that this library exports. */
#include "select_tpuslice/plugin/hooks.h"

#include "select_tpuslice/attempt/begin.h"
#include "select_tpuslice/attempt/events.h"
#include "select_tpuslice/attempt/journal.h"
#include "select_tpuslice/schedule/choose.h"
#include "select_tpuslice/schedule/reserve.h"
#include "select_tpuslice/slurm/configless.h"
#include "select_tpuslice/slurm/stopping.h"
#include "select_tpuslice/state/allocations.h"
#include "select_tpuslice/state/job.h"
#include "select_tpuslice/state/occupancy.h"
#include "select_tpuslice/submit/modify.h"
#include "select_tpuslice/submit/size.h"
#include "select_tpuslice/submit/submit.h"
#include "select_tpuslice/timer.h"

static void visit(job_record_t *job)
{
	tpu_slurm_release_epilog(job);
	tpu_slurm_release_launch(job);
	tpu_attempt_timer(job);
}

static void configure(void)
{
	tpu_slurm_supply_associations();
	tpu_allocations_clear();
	tpu_cluster_load();
	tpu_timer_init(visit);
	tpu_journal_open(tpu_attempt_recall);
	tpu_reserve_pin();
}

static void nodes_changed(void)
{
	if (tpu_cluster())
		tpu_node_map_update(tpu_cluster()->nodes);
	tpu_occupancy_outdate();
}

static void saving(void)
{
	tpu_slurm_hold_epilogs(tpu_timer_set);
}

static void shut_down(void)
{
	tpu_allocations_clear();
	tpu_job_cache_clear();
	tpu_cluster_unload();
}

static int job_begin(job_record_t *job)
{
	tpu_slurm_guard_launch(job);
	return tpu_job_begin(job);
}

static bool job_must_wait(job_record_t *job)
{
	return tpu_attempt_is_forming(job) || tpu_slurm_hold_launch(job, tpu_timer_set);
}

static void job_seen(job_record_t *job)
{
	tpu_allocations_note(job);
	tpu_attempt_seen(job);
}

static void job_ended(job_record_t *job)
{
	tpu_attempt_ended(job);
	if (tpu_allocation_number(job->job_id))
		tpu_occupancy_outdate();
}

static int job_submit(job_desc_msg_t *submission, char **message)
{
	tpu_size_take_back(submission);
	return tpu_job_submit(submission, message);
}

static int job_modify(job_desc_msg_t *update, job_record_t *job, uint32_t uid, char **message)
{
	tpu_size_take_back(update);
	return tpu_job_modify(update, job, uid, message);
}

const struct tpu_controller_hooks tpu_controller_hooks = {
	.configure = configure,
	.nodes_changed = nodes_changed,
	.saving = saving,
	.shut_down = shut_down,
	.job_test = tpu_choose_nodes,
	.narrow_reservation = tpu_reserve_narrow,
	.job_begin = job_begin,
	.job_seen = job_seen,
	.job_must_wait = job_must_wait,
	.job_ended = job_ended,
	.job_submit = job_submit,
	.job_modify = job_modify,
	.show_size = tpu_size_show,
	.renew_sent_files = tpu_slurm_renew_sent_files,
};
