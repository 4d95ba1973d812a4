/*
 * Placement picks the hosts. cons_tres then confirms and allocates exactly those, except for
 * backfill, whose thousands of questions are answered from the board alone.
 */
#include "select_tpuslice/schedule/choose.h"

#include "lib/policy/placement/largest.h"
#include "select_tpuslice/schedule/preempt.h"
#include "select_tpuslice/schedule/query.h"
#include "select_tpuslice/schedule/reserve.h"
#include "select_tpuslice/slurm/jobs.h"
#include "select_tpuslice/slurm/limits.h"
#include "select_tpuslice/slurm/resize.h"
#include "select_tpuslice/state/allocations.h"
#include "select_tpuslice/state/job.h"
#include "select_tpuslice/state/occupancy.h"

/* Each refusal by cons_tres rules out a class of host, and a cluster has few. */
#define MAX_ATTEMPTS 8

struct choice {
	struct tpu_cluster *cluster;
	const struct tpu_job_test *test;
	struct tpu_query query;
	struct tpu_shapes shapes;
	bool has_range;
	struct tpu_placement placement;
	uint32_t n_hosts;
	int result;
};

/* Partition and accounting limits reach the plugin as node counts. */
static bool fit_node_counts(const struct tpu_job_test *test, struct tpu_query *query)
{
	uint32_t hosts = tpu_shape_hosts(query->shape, query->chips_per_host);
	uint32_t least = (test->min_nodes + hosts - 1) / hosts;
	uint32_t wanted = test->mode == SELECT_MODE_TEST_ONLY ? 0 : test->wanted_nodes / hosts;

	query->min_slices = MAX(query->min_slices, least);
	query->max_slices = MIN(query->max_slices, test->max_nodes / hosts);
	if (!test->job->details->req_node_bitmap)
		query->max_slices = MIN(query->max_slices, MAX(wanted, query->min_slices));
	return query->min_slices <= query->max_slices;
}

static bool fit_shapes(struct choice *choice, const struct tpu_job_record *record)
{
	const struct tpu_job_test *test = choice->test;
	struct tpu_shapes all = tpu_record_shapes(record);
	struct tpu_shapes *kept = &choice->shapes;

	for (uint32_t i = 0; i < all.count; i++) {
		uint32_t n_hosts = record->target.min_slices *
				   tpu_shape_hosts(all.at[i], record->chips_per_host);

		if (n_hosts < test->min_nodes || n_hosts > test->max_nodes)
			continue;
		/* Whether the job could ever run is a question about its smallest. */
		if (kept->count &&
		    (test->mode == SELECT_MODE_TEST_ONLY || test->job->bit_flags & USE_MIN_NODES))
			kept->count = 0;
		kept->at[kept->count++] = all.at[i];
	}
	return kept->count;
}

static bool make_query(struct choice *choice, const struct tpu_job_record *record)
{
	const struct tpu_job_test *test = choice->test;
	struct tpu_query *query = &choice->query;
	struct tpu_cluster *cluster = choice->cluster;
	job_record_t *job = test->job;
	/* A failure in this mode rejects or holds the job, so load and health must not count. */
	bool geometry_only = test->mode == SELECT_MODE_TEST_ONLY;
	time_t now = time(NULL);

	if (!geometry_only)
		tpu_occupancy_refresh(cluster, now, job->bit_flags & BACKFILL_TEST);
	*query = tpu_job_query(cluster, job, record, test->nodes, now);
	query->geometry_only = geometry_only;
	if (test->mode == SELECT_MODE_RUN_NOW || job->bit_flags & TEST_NOW_ONLY) {
		query->not_after = query->now;
	} else if (test->mode == SELECT_MODE_WILL_RUN) {
		query->not_before = test->not_before;
		query->not_after = test->not_after;
	}
	if (query->required &&
	    !bit_super_set(job->details->req_node_bitmap, cluster->nodes->tpu_nodes))
		return false;
	choice->has_range = record->request.smaller.count;
	if (choice->has_range)
		return fit_shapes(choice, record);
	choice->shapes = (struct tpu_shapes){ 1, { query->shape } };
	return fit_node_counts(test, query);
}

static const node_record_t *chosen_node(const struct choice *choice, uint32_t index)
{
	return tpu_node_of_host(choice->cluster->nodes, choice->placement.hosts[index]);
}

static void rule_out(struct choice *choice, bool (*unfit)(const node_record_t *, const void *),
		     const void *argument)
{
	struct tpu_cluster *cluster = choice->cluster;

	for (uint32_t cube = 0; cube < cluster->inventory->n_cubes; cube++) {
		tpu_for_each_place(place, cluster->allowed[cube]) {
			if (unfit(tpu_node_of_host(cluster->nodes, cube * TPU_CUBE_HOSTS + place),
				  argument))
				cluster->allowed[cube] &= ~tpu_run_mask(place, 1);
		}
	}
}

static bool lacks_gres(const node_record_t *node, const void *job)
{
	return !tpu_slurm_node_has_gres(job, node);
}

static bool is_no_larger(const node_record_t *node, const void *than)
{
	const node_record_t *other = than;

	return node->cpus_efctv <= other->cpus_efctv && node->real_memory <= other->real_memory;
}

/* Slurm filters the offered nodes by features and sizes, but leaves GRES to the select plugin. */
static bool has_gres(struct choice *choice)
{
	const job_record_t *job = choice->test->job;

	for (uint32_t i = 0; job->gres_list_req && i < choice->n_hosts; i++) {
		if (lacks_gres(chosen_node(choice, i), job)) {
			rule_out(choice, lacks_gres, job);
			return false;
		}
	}
	return true;
}

static bool cons_tres_agrees(struct choice *choice)
{
	struct tpu_job_test exact = *choice->test;
	const node_record_t *smallest = chosen_node(choice, 0);

	tpu_nodes_of_hosts(choice->cluster->nodes, choice->placement.hosts, choice->n_hosts,
			   exact.nodes);
	exact.min_nodes = exact.max_nodes = exact.wanted_nodes = choice->n_hosts;
	exact.preemptable = NULL;
	exact.victims = NULL;
	if (choice->has_range || exact.job->details->min_nodes != exact.job->details->max_nodes)
		tpu_job_fit_tasks(exact.job, choice->n_hosts, choice->has_range);
	choice->result = exact.ask_cons_tres(&exact);
	if (choice->result == SLURM_SUCCESS)
		return true;
	for (uint32_t i = 1; i < choice->n_hosts; i++) {
		if (is_no_larger(chosen_node(choice, i), smallest))
			smallest = chosen_node(choice, i);
	}
	rule_out(choice, is_no_larger, smallest);
	return false;
}

static int answer_from_board(const struct choice *choice)
{
	const struct tpu_job_test *test = choice->test;
	const struct tpu_placement *placement = &choice->placement;
	uint32_t n_victims = tpu_preempt_report(test, placement);
	bool waits_for_epilog = n_victims < placement->n_victims;
	time_t start = MAX(placement->start, choice->query.now + waits_for_epilog);
	uint32_t n_cpus = 0;

	/* With victims, Slurm ends them and asks again; only cons_tres can really start a job. */
	if (test->mode == SELECT_MODE_RUN_NOW && !n_victims)
		return ESLURM_NODES_BUSY;
	for (uint32_t i = 0; i < choice->n_hosts; i++)
		n_cpus += chosen_node(choice, i)->cpus_efctv;
	tpu_nodes_of_hosts(choice->cluster->nodes, placement->hosts, choice->n_hosts, test->nodes);
	tpu_slurm_note_choice(test->job, test->nodes, n_cpus,
			      test->mode == SELECT_MODE_WILL_RUN ? start : 0);
	return SLURM_SUCCESS;
}

static bool board_suffices(const struct choice *choice)
{
	const job_record_t *job = choice->test->job;

	if (choice->placement.n_victims || choice->placement.start > choice->query.now)
		return true;
	/* Licences are the one thing that free hosts can still lack. */
	return choice->test->mode == SELECT_MODE_WILL_RUN && job->bit_flags & BACKFILL_TEST &&
	       !job->license_list;
}

/* Slurm itself holds the smallest shape to the job's limits, and then names the one in its way. */
static bool place_within_limits(struct choice *choice)
{
	const struct tpu_shapes *shapes = &choice->shapes;

	for (uint32_t first = 0;; first++) {
		if (tpu_place_largest(choice->cluster->board, &choice->query, shapes->at + first,
				      shapes->count - first, &choice->placement) != TPU_OK)
			return false;
		choice->n_hosts = choice->placement.n_slices * choice->placement.hosts_per_slice;
		while (!tpu_shape_equal(shapes->at[first], choice->query.shape))
			first++;
		if (first + 1 == shapes->count ||
		    tpu_slurm_limits_allow(choice->test->job, choice->n_hosts,
					   chosen_node(choice, 0)))
			return true;
	}
}

static int place_and_confirm(struct choice *choice)
{
	choice->result = ESLURM_NODES_BUSY;
	for (int attempt = 0; attempt < MAX_ATTEMPTS && place_within_limits(choice); attempt++) {
		if (!has_gres(choice))
			continue;
		if (board_suffices(choice))
			return answer_from_board(choice);
		if (cons_tres_agrees(choice))
			break;
	}
	return choice->result;
}

static int choose_slices(struct tpu_cluster *cluster, const struct tpu_job_test *test)
{
	const struct tpu_job_record *record = tpu_job_peek(test->job);
	struct choice choice = { .cluster = cluster, .test = test };
	uint64_t *eviction_costs = NULL;
	int result;

	/* Until the configuration is mended, or a newer tpuslice is back, the job only waits. */
	if (!cluster || !record)
		return test->mode == SELECT_MODE_TEST_ONLY ? test->ask_cons_tres(test)
							   : ESLURM_NODES_BUSY;
	if (!make_query(&choice, record))
		return ESLURM_NODES_BUSY;
	if (!choice.query.geometry_only)
		eviction_costs = tpu_preempt_offer(cluster, test, &choice.query);
	result = place_and_confirm(&choice);
	xfree(eviction_costs);
	return result;
}

/* A plain job that is allowed on TPU hosts still stays off those that belong to a slice. */
static void withhold_slice_hosts(struct tpu_cluster *cluster, bitstr_t *nodes)
{
	tpu_occupancy_refresh(cluster, time(NULL), false);
	for (uint32_t cube = 0; cube < cluster->inventory->n_cubes; cube++) {
		const struct tpu_cube_state *state = &cluster->board->cubes[cube];
		uint16_t withheld = state->spare ? TPU_WHOLE_CUBE : state->claimed | state->foreign;

		tpu_for_each_place(place, state->busy) {
			uint32_t allocation = state->allocation[place];

			/* Exclusivity alone would not do: OverSubscribe=FORCE overrides it. */
			if (allocation == TPU_SETTLING ||
			    (allocation != TPU_NO_ALLOCATION &&
			     tpu_allocation_at(allocation)->has_slice))
				withheld |= tpu_run_mask(place, 1);
		}
		tpu_for_each_place(place, withheld) {
			int32_t node = cluster->nodes->node_of_host[cube * TPU_CUBE_HOSTS + place];

			if (node >= 0)
				bit_clear(nodes, node);
		}
	}
}

static int choose_for_reservation(const struct tpu_job_test *test)
{
	const job_details_t *details = test->job->details;

	if (details && details->whole_node && !details->req_node_bitmap &&
	    test->min_nodes == test->max_nodes)
		tpu_reserve_narrow(test->nodes, test->min_nodes);
	return test->ask_cons_tres(test);
}

int tpu_choose_nodes(const struct tpu_job_test *test)
{
	struct tpu_cluster *cluster = tpu_cluster();

	/* Slurm picks a reservation's nodes with a made-up job, and without the job write lock. */
	if (!test->job->job_id || !test->job->details)
		return choose_for_reservation(test);
	if (tpu_job_record_present(test->job->admin_comment))
		return choose_slices(cluster, test);
	if (cluster && bit_overlap_any(test->nodes, cluster->nodes->tpu_nodes)) {
		if (!cluster->config->allow_plain_jobs)
			bit_and_not(test->nodes, cluster->nodes->tpu_nodes);
		else if (test->mode == SELECT_MODE_RUN_NOW)
			withhold_slice_hosts(cluster, test->nodes);
	}
	return test->ask_cons_tres(test);
}
