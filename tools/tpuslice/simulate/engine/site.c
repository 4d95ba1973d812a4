/* The simulated pod, and how each policy finds hosts in it. */
#include <stdlib.h>

#include "lib/base/array.h"
#include "tools/tpuslice/simulate/engine/run.h"

const char *const tpu_policy_names[TPU_POLICIES] = {
	[TPU_POLICY_TPUSLICE] = "tpuslice",
	[TPU_POLICY_STATIC_POOLS] = "static-pools",
	[TPU_POLICY_FIRST_FIT] = "first-fit",
	[TPU_POLICY_NO_TOPOLOGY] = "no-topology",
};

/* Largest first, which leaves every slice aligned. */
static void fix_slices(struct run *run)
{
	double demand[TPU_MAX_SIZES] = { 0 };
	uint32_t next_host = 0;

	run->inventory.fixed = tpu_alloc(run->n_hosts, sizeof(*run->inventory.fixed));
	tpu_workload_demand(run->workload, demand);
	tpu_pools_cut(demand, run->n_hosts, &run->pools);
	for (uint32_t size = TPU_MAX_SIZES; size--;) {
		for (uint32_t i = 0; i < run->pools.n_slices[size]; i++) {
			run->inventory.fixed[run->inventory.n_fixed++] = (struct tpu_fixed_slice){
				.shape = run->shapes[size],
				.first_host = next_host,
				.n_hosts = tpu_size_hosts(size),
			};
			next_host += tpu_size_hosts(size);
		}
	}
	run->pod.fabric = TPU_FABRIC_STATIC;
	run->pod.n_fixed = run->inventory.n_fixed;
}

/* Weights outrank the rest of the policy, so these turn it into first-fit. */
static void weigh_by_position(struct run *run)
{
	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		uint64_t weights[TPU_CUBE_HOSTS];

		for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++)
			weights[place] = cube * TPU_CUBE_HOSTS + place;
		tpu_board_set_weights(run->board, cube, weights);
	}
}

void tpu_site_build(struct run *run)
{
	uint32_t n_cubes = run->scenario->n_cubes;

	run->pod = (struct tpu_pod){
		.generation = tpu_simulated_generation(),
		.chips_per_host = TPU_HOST_CHIPS,
		.max_cubes = n_cubes,
		.n_cubes = n_cubes,
	};
	run->inventory = (struct tpu_inventory){
		.pods = &run->pod,
		.n_pods = 1,
		.cubes = tpu_alloc(n_cubes, sizeof(*run->inventory.cubes)),
		.n_cubes = n_cubes,
	};
	run->hosts = tpu_alloc(run->n_hosts, sizeof(*run->hosts));
	run->releases = tpu_alloc(run->n_hosts, sizeof(*run->releases));
	for (uint32_t cube = 0; cube < n_cubes; cube++)
		run->inventory.cubes[cube].present = TPU_WHOLE_CUBE;
	for (uint32_t size = 0; size < TPU_SUB_CUBE_SIZES + n_cubes; size++)
		tpu_size_shape(size, &run->shapes[size]);
	if (run->policy == TPU_POLICY_STATIC_POOLS)
		fix_slices(run);
	run->board = tpu_board_create(&run->inventory);
	run->clearing =
		tpu_clearing_create(&run->inventory, run->scenario->settings->starvation_after_s);
	if (run->policy == TPU_POLICY_FIRST_FIT)
		weigh_by_position(run);
}

void tpu_site_clear(struct run *run)
{
	tpu_clearing_destroy(run->clearing);
	tpu_board_destroy(run->board);
	free(run->inventory.cubes);
	free(run->inventory.fixed);
	free(run->hosts);
	free(run->releases);
}

struct tpu_query tpu_site_query(const struct run *run, const struct job *job, uint32_t size)
{
	bool pooled = run->policy == TPU_POLICY_STATIC_POOLS;

	return (struct tpu_query){
		.generation = run->pod.generation,
		.chips_per_host = TPU_HOST_CHIPS,
		.shape = run->shapes[pooled ? run->pools.pool_of[size] : size],
		.min_slices = 1,
		.max_slices = 1,
		.may_use_spares = job->recovering || is_preemptible(run, job),
		.job_id = job->id,
		.standing = standing_of(job),
		.now = run->now,
		.duration_s = tpu_job_limit_s(run, job, size),
		.eviction_costs = may_preempt(run, job) ? run->eviction_costs : NULL,
		.n_allocations = run->n_hosts,
	};
}

static time_t release_of(const struct tpu_board *board, uint32_t host)
{
	return board->cubes[host / TPU_CUBE_HOSTS].release[TPU_CUBE_HOSTS + host % TPU_CUBE_HOSTS];
}

/* Narrows the listed hosts to those that are free at the earliest start, and returns that. */
static time_t keep_soonest(struct run *run, uint32_t n_wanted, uint32_t *n_hosts)
{
	uint32_t n_kept = 0;
	time_t start;

	for (uint32_t i = 0; i < *n_hosts; i++)
		run->releases[i] = release_of(run->board, run->hosts[i]);
	start = tpu_nth_smallest(run->releases, *n_hosts, n_wanted - 1);
	for (uint32_t i = 0; i < *n_hosts; i++) {
		if (release_of(run->board, run->hosts[i]) <= start)
			run->hosts[n_kept++] = run->hosts[i];
	}
	*n_hosts = n_kept;
	return start;
}

/* A plan takes busy hosts before idle ones, which leaves the most for backfill. */
static void put_busy_first(struct run *run, uint32_t n_hosts)
{
	for (uint32_t i = 0, n_busy = 0; i < n_hosts; i++) {
		uint32_t host = run->hosts[i];

		if (!release_of(run->board, host))
			continue;
		run->hosts[i] = run->hosts[n_busy];
		run->hosts[n_busy++] = host;
	}
}

static bool place_anywhere(struct run *run, const struct tpu_query *query,
			   struct tpu_placement *placement)
{
	uint32_t n_wanted = tpu_shape_hosts(query->shape, TPU_HOST_CHIPS);
	uint32_t n_hosts = 0;

	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		uint16_t usable =
			query->allowed ? query->allowed[cube] : run->board->cubes[cube].working;

		tpu_for_each_place(place, usable)
			run->hosts[n_hosts++] = cube * TPU_CUBE_HOSTS + place;
	}
	if (n_hosts < n_wanted)
		return false;
	*placement = (struct tpu_placement){
		.start = query->now,
		.n_slices = 1,
		.hosts_per_slice = n_wanted,
		.hosts = run->hosts,
	};
	if (query->not_after != query->now) {
		placement->start = keep_soonest(run, n_wanted, &n_hosts);
		put_busy_first(run, n_hosts);
	}
	return true;
}

bool tpu_site_place(struct run *run, const struct tpu_query *query, struct tpu_placement *placement)
{
	enum tpu_status status;

	if (run->policy == TPU_POLICY_NO_TOPOLOGY)
		return place_anywhere(run, query, placement);
	status = tpu_place(run->board, query, placement);
	return status == TPU_OK;
}
