#include "lib/policy/placement/place.h"

#include <stdlib.h>

#include "lib/policy/placement/search.h"

struct tpu_search *tpu_search_create(const struct tpu_board *board)
{
	size_t n_hosts = (size_t)board->inventory->n_cubes * TPU_CUBE_HOSTS + 1;
	struct tpu_search *search = tpu_alloc(1, sizeof(*search));

	search->board = board;
	search->pools = tpu_alloc(board->inventory->n_pods + 1, sizeof(*search->pools));
	search->units = tpu_alloc(n_hosts, sizeof(*search->units));
	search->unit_times = tpu_alloc(n_hosts, sizeof(*search->unit_times));
	search->slice_times = tpu_alloc(n_hosts, sizeof(*search->slice_times));
	search->hosts = tpu_alloc(n_hosts, sizeof(*search->hosts));
	search->victims = tpu_alloc(n_hosts, sizeof(*search->victims));
	return search;
}

void tpu_search_destroy(struct tpu_search *search)
{
	if (!search)
		return;
	free(search->pools);
	free(search->units);
	free(search->unit_times);
	free(search->slice_times);
	free(search->hosts);
	free(search->victims);
	free(search);
}

static bool may_evict(const struct tpu_query *query)
{
	return query->eviction_costs && !query->geometry_only;
}

/* Sets *best to the pool whose first units make the best slice, or to NULL if none has a slice. */
static void find_best_pool(struct tpu_search *search, struct pool **best)
{
	*best = NULL;
	for (uint32_t p = 0; p < search->n_pools; p++) {
		struct pool *pool = &search->pools[p];

		if (pool->n_units < pool->units_per_slice)
			continue;
		if (may_evict(search->query))
			tpu_order_by_eviction(search, pool);
		if (!*best || tpu_slice_beats(pool, *best))
			*best = pool;
	}
}

static int compare_first_hosts(const void *a, const void *b)
{
	uint32_t first = ((const struct unit *)a)->first_host;
	uint32_t second = ((const struct unit *)b)->first_host;

	return (first > second) - (first < second);
}

static void take_slice(struct pool *pool, uint32_t *hosts)
{
	qsort(pool->units, pool->units_per_slice, sizeof(*pool->units), compare_first_hosts);
	for (uint32_t unit = 0; unit < pool->units_per_slice; unit++) {
		for (uint32_t i = 0; i < pool->unit_hosts; i++)
			*hosts++ = pool->units[unit].first_host + i;
	}
	pool->units += pool->units_per_slice;
	pool->n_units -= pool->units_per_slice;
}

enum tpu_status tpu_place(struct tpu_board *board, const struct tpu_query *query,
			  struct tpu_placement *placement)
{
	uint32_t slice_hosts = tpu_shape_hosts(query->shape, query->chips_per_host);
	struct tpu_search *search = board->search;
	uint32_t n_slices = 0;

	search->query = query;
	search->start = later(query->now, query->not_before);
	search->n_victims = 0;
	if (!query->min_slices || !tpu_collect_units(search) || !tpu_find_earliest(search))
		return TPU_NOT_NOW;
	for (uint32_t p = 0; p < search->n_pools; p++) {
		struct pool *pool = &search->pools[p];
		uint64_t n_wanted = (uint64_t)query->max_slices * pool->units_per_slice;

		if (pool->n_units >= pool->units_per_slice)
			tpu_rank_units(search, pool, may_evict(query) ? pool->n_units : n_wanted);
	}
	while (n_slices < query->max_slices) {
		struct pool *pool;

		find_best_pool(search, &pool);
		/* Nobody is evicted for a slice that the job can do without. */
		if (!pool || (pool->eviction_cost && n_slices >= query->min_slices &&
			      !pool->units->required))
			break;
		if (pool->eviction_cost)
			tpu_evict_for_slice(search, pool);
		take_slice(pool, &search->hosts[(size_t)n_slices++ * slice_hosts]);
	}
	*placement = (struct tpu_placement){
		.start = search->start,
		.n_slices = n_slices,
		.hosts_per_slice = slice_hosts,
		.hosts = search->hosts,
		.n_victims = search->n_victims,
		.victims = search->victims,
	};
	return TPU_OK;
}
