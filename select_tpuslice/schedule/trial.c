#include "select_tpuslice/schedule/trial.h"

#include "select_tpuslice/schedule/preempt.h"
#include "select_tpuslice/schedule/query.h"
#include "select_tpuslice/state/occupancy.h"

/* What Slurm would offer the job, busy or not. The caller frees it. */
static bitstr_t *eligible_nodes(job_record_t *job)
{
	bitstr_t *nodes = tpu_job_unreserved_nodes(job);

	bit_and(nodes, avail_node_bitmap);
	return nodes;
}

static struct tpu_query query_of(const struct tpu_case *self, struct tpu_target target,
				 bitstr_t *nodes)
{
	struct tpu_query query;

	tpu_occupancy_refresh(self->cluster, self->now, true);
	query = tpu_job_query(self->cluster, self->job, &self->record, nodes, self->now);
	query.shape = target.shape;
	query.min_slices = target.min_slices;
	query.max_slices = target.max_slices;
	return query;
}

time_t tpu_trial_start(const struct tpu_case *self, struct tpu_target target)
{
	uint32_t n_hosts =
		target.max_slices * tpu_shape_hosts(target.shape, self->record.chips_per_host);
	struct tpu_job_test test = { .job = self->job, .mode = SELECT_MODE_WILL_RUN };
	struct tpu_placement placement;
	struct tpu_query query;
	uint64_t *eviction_costs;
	enum tpu_status status;

	if (!self->job->part_ptr || n_hosts < self->job->part_ptr->min_nodes)
		return TPU_FOREVER;
	test.nodes = eligible_nodes(self->job);
	test.preemptable = slurm_find_preemptable_jobs(self->job);
	query = query_of(self, target, test.nodes);
	eviction_costs = tpu_preempt_offer(self->cluster, &test, &query);
	status = tpu_place(self->cluster->board, &query, &placement);
	xfree(eviction_costs);
	FREE_NULL_LIST(test.preemptable);
	FREE_NULL_BITMAP(test.nodes);
	return status == TPU_OK ? placement.start : TPU_FOREVER;
}

bitstr_t *tpu_trial_move(const struct tpu_case *self, struct tpu_target target)
{
	struct tpu_cluster *cluster = self->cluster;
	bitstr_t *nodes = eligible_nodes(self->job);
	struct tpu_placement placement;
	struct tpu_query query;
	node_record_t *node;

	for (int i = 0; (node = next_node(&i)); i++)
		if (node->node_state & NODE_STATE_PLANNED && !bit_test(self->job->node_bitmap, i))
			bit_clear(nodes, i);
	query = query_of(self, target, nodes);
	query.not_after = self->now;
	for (uint32_t cube = 0; cube < cluster->inventory->n_cubes; cube++)
		tpu_board_vacate(
			cluster->board, cube,
			tpu_cube_mask_of_nodes(cluster->nodes, cube, self->job->node_bitmap));
	if (tpu_place(cluster->board, &query, &placement) == TPU_OK)
		tpu_nodes_of_hosts(cluster->nodes, placement.hosts,
				   (size_t)placement.n_slices * placement.hosts_per_slice, nodes);
	else
		FREE_NULL_BITMAP(nodes);
	tpu_occupancy_outdate();
	return nodes;
}
