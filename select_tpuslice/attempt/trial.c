#include "select_tpuslice/attempt/trial.h"

#include "lib/policy/placement/grant.h"
#include "lib/policy/recovery/sizes.h"
#include "select_tpuslice/attempt/facts.h"
#include "select_tpuslice/schedule/preempt.h"
#include "select_tpuslice/schedule/query.h"
#include "select_tpuslice/slurm/limits.h"
#include "select_tpuslice/slurm/resize.h"
#include "select_tpuslice/state/occupancy.h"

/* A tag has room for three digits of a slice's index. */
#define NAMES_AHEAD (1000 - TPU_MAX_SLICES)
/* For the hosts to register with a slurmctld that has just started. */
#define REGISTRATION_S 60

struct trial {
	job_record_t *job;
	const struct tpu_job_record *record;
	time_t now;
};

/* Frees nodes. */
static void claim(struct tpu_job_record *record, bitstr_t *nodes, time_t attempt_end)
{
	char *names = bitmap2node_name(nodes);

	tpu_job_record_drop_claim(record);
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

void tpu_trial_keep_slices(const job_record_t *job, struct tpu_job_record *record)
{
	if (!record->claim.hosts || !job->node_bitmap ||
	    !bit_super_set(job->node_bitmap, avail_node_bitmap))
		return;
	record->next.grant.shape = record->grant.shape;
	for (uint32_t i = 0; i < record->grant.n_slices; i++)
		tpu_grant_add(&record->next.grant, &record->grant.slices[i]);
}

/* What Slurm would offer the job, busy or not. The caller frees it. */
static bitstr_t *eligible_nodes(job_record_t *job)
{
	bitstr_t *nodes = tpu_job_unreserved_nodes(job);

	bit_and(nodes, avail_node_bitmap);
	return nodes;
}

/* Only a range is free to pass over a shape; any other job waits for its limits. */
static bool limits_forbid(job_record_t *job, const struct tpu_job_record *record,
			  struct tpu_target target, const uint32_t *hosts)
{
	return record->request.smaller.count &&
	       tpu_shape_chips(target.shape) >
		       tpu_shape_chips(tpu_request_least(&record->request)) &&
	       !tpu_slurm_limits_allow(
		       job,
		       target.min_slices * tpu_shape_hosts(target.shape, record->chips_per_host),
		       tpu_node_of_host(tpu_cluster()->nodes, hosts[0]));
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

static bool shares_hosts(const job_record_t *job, const uint32_t *hosts, uint32_t n_hosts)
{
	for (uint32_t i = 0; i < n_hosts; i++)
		if (bit_test(job->node_bitmap, tpu_cluster()->nodes->node_of_host[hosts[i]]))
			return true;
	return false;
}

/* A slice that stays where it is keeps its name. One that needs the job's hosts has to wait. */
static void name_ahead(const job_record_t *job, struct tpu_job_record *record,
		       const struct tpu_placement *placement, struct tpu_shape shape)
{
	struct tpu_owner owner = { .job_id = job->job_id, .restart_count = job->restart_cnt + 1U };
	uint32_t n_hosts = placement->hosts_per_slice;
	struct tpu_grant all = { 0 };

	tpu_grant_of_placement(tpu_cluster()->inventory, placement, shape, slurm_conf.cluster_name,
			       owner, &all);
	record->next.grant.shape = shape;
	for (uint32_t i = 0; i < all.n_slices; i++) {
		const struct tpu_granted_slice *kept =
			tpu_grant_find(&record->grant, shape, all.slices[i].hosts);

		owner.slice_index = TPU_MAX_SLICES + record->n_named_ahead++ % NAMES_AHEAD;
		all.slices[i].name = tpu_owner_format(slurm_conf.cluster_name, owner);
		if (kept ||
		    (!shares_hosts(job, &placement->hosts[(size_t)i * n_hosts], n_hosts) &&
		     (!(slurm_conf.private_data & PRIVATE_DATA_JOBS) ||
		      tpu_owner_format_anonymous(slurm_conf.cluster_name, &all.slices[i].name))))
			tpu_grant_add(&record->next.grant, kept ? kept : &all.slices[i]);
	}
	tpu_grant_clear(&all);
}

/* The caller frees the result. */
static bitstr_t *nodes_for_move(job_record_t *job, const struct tpu_patch *patch)
{
	bitstr_t *nodes = eligible_nodes(job);
	bitstr_t *avoided = NULL;
	node_record_t *node;

	/* The job that it makes room for comes before those that backfill has planned there. */
	if (*patch->destination) {
		bitstr_t *named = NULL;

		if (tpu_slurm_parse_nodes((char *)patch->destination, &named))
			bit_and(nodes, named);
		else
			bit_clear_all(nodes);
		FREE_NULL_BITMAP(named);
		return nodes;
	}
	for (int i = 0; (node = next_node(&i)); i++)
		if (node->node_state & NODE_STATE_PLANNED && !bit_test(job->node_bitmap, i))
			bit_clear(nodes, i);
	if (*patch->suspects && tpu_slurm_parse_nodes((char *)patch->suspects, &avoided))
		bit_and_not(nodes, avoided);
	/* Hosts that an admin wants emptied are drained, and so not on offer. */
	else if (patch->cause == TPU_CAUSE_MOVE &&
		 bit_super_set(job->node_bitmap, avail_node_bitmap))
		bit_and_not(nodes, job->node_bitmap);
	FREE_NULL_BITMAP(avoided);
	return nodes;
}

bool tpu_trial_claim_move(job_record_t *job, struct tpu_job_record *record,
			  const struct tpu_patch *patch, time_t now)
{
	struct tpu_cluster *cluster = tpu_cluster();
	struct tpu_placement placement;
	struct tpu_shapes shapes = tpu_request_shapes(&record->request);
	struct tpu_target target;
	struct tpu_query query;
	bitstr_t *nodes;
	bool fits;

	if (!tpu_move_target(record, patch->cause, &target))
		return false;
	if (patch->cause == TPU_CAUSE_REGROW && tpu_shapes_contain(&shapes, patch->shape))
		target.shape = patch->shape;
	nodes = nodes_for_move(job, patch);
	query = query_of(&(struct trial){ job, record, now }, target, nodes);
	query.not_after = now;
	query.standing.recovering |= *patch->destination != '\0';
	query.may_use_spares |= patch->cause == TPU_CAUSE_MAINTENANCE;
	/* Other hosts can be formed while the job runs, so its own are the second choice. */
	fits = record->grant.n_slices == 1 &&
	       tpu_place(cluster->board, &query, &placement) == TPU_OK;
	for (uint32_t cube = 0; !fits && cube < cluster->inventory->n_cubes; cube++)
		tpu_board_vacate(cluster->board, cube,
				 tpu_cube_mask_of_nodes(cluster->nodes, cube, job->node_bitmap));
	fits = fits || tpu_place(cluster->board, &query, &placement) == TPU_OK;
	if (fits && patch->cause == TPU_CAUSE_REGROW)
		fits = !limits_forbid(job, record, target, placement.hosts);
	tpu_nodes_of_hosts(cluster->nodes, placement.hosts,
			   fits ? (size_t)placement.n_slices * placement.hosts_per_slice : 0,
			   nodes);
	claim(record, nodes, now + cluster->config->form_timeout_s);
	if (fits)
		name_ahead(job, record, &placement, target.shape);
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
	if (status != TPU_OK || limits_forbid(job, trial->record, target, placement.hosts))
		return TPU_FOREVER;
	return placement.start;
}

static bool has_run(const struct tpu_history *history)
{
	for (uint32_t i = 0; i < history->count; i++)
		if (history->attempts[i].ready)
			return true;
	return false;
}

static bool hosts_are_registering(time_t now)
{
	node_record_t *node;

	for (int i = 0; now < slurmctld_config.boot_time + REGISTRATION_S &&
			(node = tpu_slurm_next_node(tpu_cluster()->nodes->tpu_nodes, &i));
	     i++)
		if (!bit_test(avail_node_bitmap, i) && !IS_NODE_DOWN(node) &&
		    !IS_NODE_DRAIN(node) && !IS_NODE_FAIL(node) && !IS_NODE_FUTURE(node))
			return true;
	return false;
}

static struct tpu_target best_target(job_record_t *job, const struct tpu_job_record *record,
				     time_t now)
{
	const struct tpu_attempt *attempt = tpu_history_back(&record->history, 0);
	const struct tpu_config *config = tpu_cluster()->config;
	struct tpu_request request = record->request;
	struct tpu_target target = tpu_target_of_request(&request);
	struct tpu_size_query query = {
		.last_shape = attempt->shape,
		/* Hosts in another job's epilog are as good as free. */
		.now = now + 1,
		.fall_back_at = attempt->end + config->fallback_after_s,
		.earliest_start = earliest_start,
		.context = &(struct trial){ job, record, now },
	};
	struct tpu_sizes sizes;

	/* A larger shape might be the very cube that the job was moved to free. */
	if (record->next.grant.n_slices && (request.smaller.count || request.movable)) {
		target.shape = record->next.grant.shape;
		return target;
	}
	/* Outside recovery nobody asks again, so a range stays open. */
	if (request.smaller.count && record->recovery.phase != TPU_PHASE_WAITING)
		return target;
	if (record->recovery.crashes.cannot_shrink || !has_run(&record->history))
		request.fallback = (struct tpu_fallback){ .mode = TPU_FALLBACK_NONE };
	sizes = tpu_sizes_of(&request, &config->default_fallback, record->chips_per_host);
	if (attempt->cause != TPU_CAUSE_REGROW)
		tpu_sizes_cap(&sizes, &request, attempt->shape);
	if (hosts_are_registering(now))
		query.fall_back_at = TPU_FOREVER;
	return sizes.n_targets == 1 ? target : tpu_sizes_choose(&sizes, &query);
}

bool tpu_trial_choose_size(job_record_t *job, struct tpu_job_record *record, time_t now)
{
	struct tpu_target target = best_target(job, record, now);

	if (tpu_target_equal(target, record->target))
		return false;
	info("tpuslice: job %u: now waits for %s instead of %s", job->job_id,
	     tpu_shape_name(target.shape).text, tpu_shape_name(record->target.shape).text);
	record->target = target;
	tpu_job_resize(job, record);
	return true;
}
