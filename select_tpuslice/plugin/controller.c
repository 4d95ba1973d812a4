/* The one symbol that this library exports. */
#include "select_tpuslice/plugin/hooks.h"

#include "select_tpuslice/attempt/begin.h"
#include "select_tpuslice/attempt/recovery.h"
#include "select_tpuslice/schedule/choose.h"
#include "select_tpuslice/schedule/reasons.h"
#include "select_tpuslice/schedule/tethers.h"
#include "select_tpuslice/state/allocations.h"
#include "select_tpuslice/state/job.h"
#include "select_tpuslice/state/occupancy.h"
#include "select_tpuslice/submit/modify.h"
#include "select_tpuslice/submit/submit.h"

static void configure(void)
{
	tpu_allocations_clear();
	tpu_cluster_load();
	tpu_tethers_wanted();
}

static void nodes_changed(void)
{
	if (tpu_cluster())
		tpu_node_map_update(tpu_cluster()->nodes);
	tpu_occupancy_outdate();
}

static void shut_down(void)
{
	tpu_allocations_clear();
	tpu_job_cache_clear();
	tpu_cluster_unload();
}

static void job_seen(job_record_t *job)
{
	tpu_allocations_note(job);
	tpu_recovery_job_seen(job);
	if (tpu_job_record_present(job->admin_comment))
		tpu_reasons_wanted();
}

/*
 * A reconfigure of Slurm 22.05 counts a completing job as exclusive again if its controller epilog
 * is running, and never takes that back. Once their next job had ended, its hosts would take no
 * more.
 */
static void correct_exclusive_counts(const job_record_t *job)
{
	node_record_t *node;

	for (int i = 0; job->node_bitmap && (node = next_node(&i)); i++)
		if (bit_test(job->node_bitmap, i))
			node->no_share_job_cnt = MIN(node->no_share_job_cnt, node->run_job_cnt);
}

static void job_ended(job_record_t *job)
{
	if (tpu_job_record_present(job->admin_comment))
		correct_exclusive_counts(job);
	tpu_recovery_job_ends(job);
	if (tpu_allocation_number(job->job_id)) {
		tpu_occupancy_outdate();
		tpu_reasons_wanted();
	}
}

const struct tpu_controller_hooks tpu_controller_hooks = {
	.configure = configure,
	.nodes_changed = nodes_changed,
	.shut_down = shut_down,
	.job_test = tpu_choose_nodes,
	.job_begin = tpu_job_begin,
	.job_seen = job_seen,
	.job_is_forming = tpu_recovery_job_is_forming,
	.job_ended = job_ended,
	.job_submit = tpu_job_submit,
	.job_modify = tpu_job_modify,
};
