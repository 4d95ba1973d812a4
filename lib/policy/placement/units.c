/* Which units a query may use, and from when. This is the hot loop of backfill. */
#include "lib/policy/placement/search.h"

bool tpu_pod_offers(const struct tpu_inventory *inventory, const struct tpu_pod *pod,
		    const struct tpu_query *query)
{
	if (pod->generation != query->generation || pod->chips_per_host != query->chips_per_host)
		return false;
	if (pod->fabric != TPU_FABRIC_STATIC)
		/* The fabric deals in whole hosts. */
		return tpu_shape_chips(query->shape) >= pod->chips_per_host &&
		       tpu_shape_hosts(query->shape, pod->chips_per_host) <=
			       pod->max_cubes * TPU_CUBE_HOSTS;
	for (uint32_t i = 0; i < pod->n_fixed; i++) {
		if (tpu_shape_equal(inventory->fixed[pod->first_fixed + i].shape, query->shape))
			return true;
	}
	return false;
}

static uint16_t usable_hosts(const struct tpu_search *search, uint32_t cube, uint32_t unit_hosts)
{
	const struct tpu_cube_state *state = &search->board->cubes[cube];
	const struct tpu_query *query = search->query;

	if (query->geometry_only)
		return query->allowed ? query->allowed[cube]
				      : search->board->inventory->cubes[cube].present;
	if (state->spare && !query->may_use_spares)
		return 0;
	/* Only the optical links are rerouted, and a sub-slice uses none. */
	if (state->degraded && query->healthy_only && unit_hosts >= TPU_CUBE_HOSTS)
		return 0;
	return (query->allowed ? query->allowed[cube] : state->working) &
	       ~(state->foreign | tpu_unfit_hosts(state, unit_hosts));
}

/* A unit has one window: before the closure if the job fits there, else after it. */
static void avoid_closure(const struct tpu_query *query, const struct tpu_closure *closure,
			  struct unit *unit)
{
	time_t last_start = closure->from - query->duration_s;

	if (unit->ready > last_start)
		unit->ready = later(unit->ready, closure->until);
	else if (last_start < unit->last_start)
		unit->last_start = last_start;
}

/* Narrows the times at which the unit could start by what one of its cubes says. */
static void narrow_window(const struct tpu_query *query, const struct tpu_cube_state *state,
			  uint16_t hosts, uint32_t node, struct unit *unit)
{
	if (!query->eviction_costs) {
		unit->ready = later(unit->ready, state->release[node]);
	} else {
		tpu_for_each_place(place, hosts & state->busy) {
			if (!is_evictable(query, state->allocation[place]))
				unit->ready =
					later(unit->ready, state->release[TPU_CUBE_HOSTS + place]);
		}
	}
	tpu_for_each_place(place, hosts & state->claimed) {
		if (state->claim[place].job_id != query->job_id)
			unit->ready = later(unit->ready, state->claim[place].until);
	}
	tpu_for_each_place(place, hosts & state->ending) {
		if (tpu_last_start(state, place, query->duration_s) < unit->last_start)
			unit->last_start = tpu_last_start(state, place, query->duration_s);
	}
	if (hosts & state->paused)
		unit->ready = later(unit->ready, state->paused_until);
	if (state->closure && tpu_closure_binds(state->closure, query))
		avoid_closure(query, state->closure, unit);
}

/* Adds the unit, all of whose hosts are usable, if it can start in time. */
static inline void offer(const struct tpu_search *search, struct pool *pool, uint32_t first_host,
			 uint32_t *n_required_hosts)
{
	const struct tpu_query *query = search->query;
	struct unit *unit = &pool->units[pool->n_units];
	uint16_t hosts = tpu_run_mask(first_host, pool->unit_hosts);
	uint32_t node = tree_node(first_host, pool->unit_hosts);
	uint32_t n_required = 0;

	unit->ready = search->start;
	unit->last_start = query->not_after ? query->not_after : TPU_FOREVER;
	for (uint32_t offset = 0; offset < pool->unit_hosts; offset += TPU_CUBE_HOSTS) {
		uint32_t cube = (first_host + offset) / TPU_CUBE_HOSTS;

		if (!query->geometry_only)
			narrow_window(query, &search->board->cubes[cube], hosts, node, unit);
		if (query->required)
			n_required += __builtin_popcount(query->required[cube] & hosts);
	}
	if (unit->ready > unit->last_start)
		return;
	unit->first_host = first_host;
	unit->required = n_required;
	pool->n_units++;
	pool->n_required += unit->required;
	*n_required_hosts += n_required;
}

static bool is_usable(const struct tpu_search *search, uint32_t first_host, uint32_t n_hosts)
{
	uint16_t hosts = tpu_run_mask(first_host, n_hosts);

	for (uint32_t host = first_host; host < first_host + n_hosts; host += TPU_CUBE_HOSTS) {
		if ((usable_hosts(search, host / TPU_CUBE_HOSTS, n_hosts) & hosts) != hosts)
			return false;
	}
	return true;
}

/* The first place of each aligned run of n_hosts that lies wholly within hosts. */
static uint16_t run_starts(uint16_t hosts, uint32_t n_hosts)
{
	static const uint16_t aligned[] = { 0xffff, 0x5555, 0x1111, 0x0101, 0x0001 };

	for (uint32_t width = 1; width < n_hosts; width *= 2)
		hosts &= hosts >> width;
	return hosts & aligned[__builtin_ctz(n_hosts)];
}

static void fill_pool(const struct tpu_search *search, const struct tpu_pod *pod, struct pool *pool,
		      uint32_t *n_required_hosts)
{
	const struct tpu_fixed_slice *fixed = search->board->inventory->fixed;
	uint32_t end_cube = pod->first_cube + pod->n_cubes;
	uint32_t size = pool->unit_hosts;

	if (pool->fixed) {
		for (uint32_t i = pod->first_fixed; i < pod->first_fixed + pod->n_fixed; i++) {
			if (fixed[i].n_hosts == size &&
			    is_usable(search, fixed[i].first_host, size) &&
			    tpu_shape_equal(fixed[i].shape, search->query->shape))
				offer(search, pool, fixed[i].first_host, n_required_hosts);
		}
	} else if (size > TPU_CUBE_HOSTS) {
		for (uint32_t host = pod->first_cube * TPU_CUBE_HOSTS;
		     host + size <= end_cube * TPU_CUBE_HOSTS; host += size) {
			if (is_usable(search, host, size))
				offer(search, pool, host, n_required_hosts);
		}
	} else {
		for (uint32_t cube = pod->first_cube; cube < end_cube; cube++) {
			tpu_for_each_place(place,
					   run_starts(usable_hosts(search, cube, size), size))
				offer(search, pool, cube * TPU_CUBE_HOSTS + place,
				      n_required_hosts);
		}
	}
}

bool tpu_collect_units(struct tpu_search *search)
{
	const struct tpu_inventory *inventory = search->board->inventory;
	const struct tpu_query *query = search->query;
	uint32_t slice_hosts = tpu_shape_hosts(query->shape, query->chips_per_host);
	struct unit *next_unit = search->units;
	uint32_t n_required_hosts = 0;

	search->n_pools = 0;
	for (uint32_t i = 0; i < inventory->n_pods; i++) {
		const struct tpu_pod *pod = &inventory->pods[i];
		bool joins_cubes = tpu_pod_is_optical(pod) && slice_hosts > TPU_CUBE_HOSTS;
		struct pool *pool = &search->pools[search->n_pools];

		if (!tpu_pod_offers(inventory, pod, query))
			continue;
		*pool = (struct pool){
			.units = next_unit,
			.unit_hosts = joins_cubes ? TPU_CUBE_HOSTS : slice_hosts,
			.units_per_slice = joins_cubes ? slice_hosts / TPU_CUBE_HOSTS : 1,
			.fixed = pod->fabric == TPU_FABRIC_STATIC,
		};
		fill_pool(search, pod, pool, &n_required_hosts);
		next_unit += pool->n_units;
		search->n_pools++;
	}
	for (uint32_t cube = 0; query->required && cube < inventory->n_cubes; cube++)
		n_required_hosts -= __builtin_popcount(query->required[cube]);
	return n_required_hosts == 0;
}
