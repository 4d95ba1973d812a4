#include "select_tpuslice/attempt/trial.h"

#include "lib/policy/recovery/sizes.h"
#include "select_tpuslice/attempt/facts.h"
#include "select_tpuslice/schedule/preempt.h"
#include "select_tpuslice/schedule/query.h"
#include "select_tpuslice/slurm/resize.h"
#include "select_tpuslice/state/occupancy.h"

struct trial {
	job_record_t *job;
	const struct tpu_job_record *record;
	time_t now;
};

/* Frees nodes. */
static void claim(struct tpu_job_record *record, bitstr_t *nodes, time_t attempt_end)
{
	char *names = bitmap2node_name(nodes);

	tpu_claim_clear(&record->claim);
	if (*names)
		record->claim = (struct tpu_claim){ tpu_strdup(names),
						    .until = tpu_recovery_claim_until(
							    tpu_cluster()->config, attempt_end) };
	xfree(names);
	FREE_NULL_BITMAP(nodes);
}

/* What is left of a broken slice, or of a super-slice's broken cube, is better used by others. */
void tpu_trial_claim_survivors(job_record_t *job, struct tpu_job_record *record, time_t now)
{
	const struct tpu_node_map *map = tpu_cluster()->nodes;
	const struct tpu_attempt *attempt = tpu_history_back(&record->history, 0);
	uint32_t unit =
		MIN(tpu_shape_hosts(attempt->shape, record->chips_per_host), TPU_CUBE_HOSTS);
	bitstr_t *survivors;

	/* An attempt that Slurm never saved keeps the claim that the journal gave it. */
	if (!job->node_bitmap || record->grant.restart_count != attempt->restart_count ||
	    !record->grant.n_slices)
		return;
	survivors = bit_alloc(node_record_count);
	for (uint32_t cube = 0; cube < map->inventory->n_cubes; cube++) {
		uint16_t sound = tpu_cube_mask_of_nodes(map, cube, job->node_bitmap) &
				 tpu_cube_mask_of_nodes(map, cube, avail_node_bitmap);

		tpu_for_each_place(place, sound) {
			uint16_t run = tpu_run_mask(place - place % unit, unit);

			if ((sound & run) == run)
				bit_set(survivors,
					map->node_of_host[cube * TPU_CUBE_HOSTS + place]);
		}
	}
	claim(record, survivors, now);
}

/* What Slurm would offer the job, busy or not. The caller frees it. */
static bitstr_t *eligible_nodes(job_record_t *job)
{
	bitstr_t *nodes = tpu_job_unreserved_nodes(job);

	bit_and(nodes, avail_node_bitmap);
	return nodes;
}

static struct tpu_query query_of(const struct trial *trial, struct tpu_target target,
				 bitstr_t *nodes)
{
	struct tpu_query query;

	tpu_occupancy_refresh(tpu_cluster(), trial->now, true);
	query = tpu_job_query(tpu_cluster(), trial->job, trial->record, nodes, trial->now);
	query.shape = target.shape;
	query.min_slices = target.min_slices;
	query.max_slices = target.max_slices;
	return query;
}

bool tpu_trial_claim_move(job_record_t *job, struct tpu_job_record *record, enum tpu_cause cause,
			  time_t now)
{
	struct tpu_cluster *cluster = tpu_cluster();
	struct tpu_placement placement;
	struct tpu_target target;
	struct tpu_query query;
	node_record_t *node;
	bitstr_t *nodes;
	bool fits;

	if (!IS_JOB_RUNNING(job) || IS_JOB_CONFIGURING(job) || !tpu_job_may_requeue(job) ||
	    record->recovery.phase != TPU_PHASE_RUNNING || !tpu_move_target(record, cause, &target))
		return false;
	nodes = eligible_nodes(job);
	for (int i = 0; (node = next_node(&i)); i++)
		if (node->node_state & NODE_STATE_PLANNED && !bit_test(job->node_bitmap, i))
			bit_clear(nodes, i);
	query = query_of(&(struct trial){ job, record, now }, target, nodes);
	query.not_after = now;
	for (uint32_t cube = 0; cube < cluster->inventory->n_cubes; cube++)
		tpu_board_vacate(cluster->board, cube,
				 tpu_cube_mask_of_nodes(cluster->nodes, cube, job->node_bitmap));
	fits = tpu_place(cluster->board, &query, &placement) == TPU_OK;
	tpu_nodes_of_hosts(cluster->nodes, placement.hosts,
			   fits ? (size_t)placement.n_slices * placement.hosts_per_slice : 0,
			   nodes);
	claim(record, nodes, now + cluster->config->checkpoint_time_s);
	tpu_occupancy_outdate();
	return fits;
}

static time_t earliest_start(struct tpu_target target, void *context)
{
	const struct trial *trial = context;
	job_record_t *job = trial->job;
	uint32_t n_hosts =
		target.max_slices * tpu_shape_hosts(target.shape, trial->record->chips_per_host);
	struct tpu_job_test test = { .job = job, .mode = SELECT_MODE_WILL_RUN };
	struct tpu_placement placement;
	struct tpu_query query;
	uint64_t *eviction_costs;
	enum tpu_status status;

	if (!job->part_ptr || n_hosts < job->part_ptr->min_nodes)
		return TPU_FOREVER;
	test.nodes = eligible_nodes(job);
	test.preemptable = slurm_find_preemptable_jobs(job);
	query = query_of(trial, target, test.nodes);
	eviction_costs = tpu_preempt_offer(tpu_cluster(), &test, &query);
	status = tpu_place(tpu_cluster()->board, &query, &placement);
	xfree(eviction_costs);
	FREE_NULL_LIST(test.preemptable);
	FREE_NULL_BITMAP(test.nodes);
	return status == TPU_OK ? placement.start : TPU_FOREVER;
}

static bool has_run(const struct tpu_history *history)
{
	for (uint32_t i = 0; i < history->count; i++)
		if (history->attempts[i].ready)
			return true;
	return false;
}

bool tpu_trial_choose_size(job_record_t *job, struct tpu_job_record *record, time_t now)
{
	const struct tpu_attempt *attempt = tpu_history_back(&record->history, 0);
	const struct tpu_config *config = tpu_cluster()->config;
	struct tpu_sizes sizes =
		tpu_sizes_of(&record->request, &config->default_fallback, record->chips_per_host);
	struct tpu_size_query query = {
		.last_shape = attempt->shape,
		/* Hosts in another job's epilog are as good as free. */
		.now = now + 1,
		.fall_back_at = attempt->end + config->fallback_after_s,
		.earliest_start = earliest_start,
		.context = &(struct trial){ job, record, now },
	};
	struct tpu_target target;

	if (sizes.n_targets == 1 || !has_run(&record->history))
		return false;
	target = tpu_sizes_choose(&sizes, &query);
	if (tpu_target_equal(target, record->target))
		return false;
	info("tpuslice: job %u: now waits for %s instead of %s", job->job_id,
	     tpu_shape_name(target.shape).text, tpu_shape_name(record->target.shape).text);
	record->target = target;
	tpu_job_resize(job, record);
	return true;
}
