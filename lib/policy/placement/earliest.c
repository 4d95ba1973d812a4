/* The first moment at which the pools hold enough slices. Exact, and linear in the units. */
#include "lib/base/array.h"
#include "lib/policy/placement/search.h"

#define NEVER (TPU_FOREVER + 1)

/* Writes when the pool has its first, second, ... slice, up to n_wanted. Returns how many. */
static uint32_t time_slices(const struct tpu_search *search, const struct pool *pool,
			    uint32_t n_wanted, time_t *slice_times)
{
	uint32_t size = pool->units_per_slice;
	uint32_t n_slices = pool->n_units / size < n_wanted ? pool->n_units / size : n_wanted;

	for (uint32_t i = 0; n_slices && i < pool->n_units; i++)
		search->unit_times[i] = pool->units[i].ready;
	for (uint32_t i = 0; i < n_slices; i++)
		slice_times[i] = tpu_nth_smallest(search->unit_times + (size_t)i * size,
						  pool->n_units - i * size, size - 1);
	return n_slices;
}

static time_t first_fit(const struct tpu_search *search)
{
	const struct tpu_query *query = search->query;
	time_t start = search->start;
	uint32_t n_required_slices = 0;
	uint32_t n_slices = 0;

	for (uint32_t p = 0; p < search->n_pools; p++) {
		const struct pool *pool = &search->pools[p];
		time_t *times = &search->slice_times[n_slices];
		uint32_t n_required = required_slices(pool);
		uint32_t n_timed = time_slices(
			search, pool,
			n_required > query->min_slices ? n_required : query->min_slices, times);

		if (n_timed < n_required)
			return NEVER;
		if (n_required)
			start = later(start, times[n_required - 1]);
		for (uint32_t i = 0; n_required && i < pool->n_units; i++) {
			if (pool->units[i].required)
				start = later(start, pool->units[i].ready);
		}
		n_required_slices += n_required;
		n_slices += n_timed;
	}
	if (n_slices < query->min_slices || n_required_slices > query->max_slices)
		return NEVER;
	return later(start, tpu_nth_smallest(search->slice_times, n_slices, query->min_slices - 1));
}

/* Keeps the units that are ready by ready_by and may still start at search->start. */
static bool keep_units(struct tpu_search *search, time_t ready_by)
{
	for (uint32_t p = 0; p < search->n_pools; p++) {
		struct pool *pool = &search->pools[p];
		uint32_t n_kept = 0;

		for (uint32_t i = 0; i < pool->n_units; i++) {
			const struct unit *unit = &pool->units[i];

			if (unit->ready <= ready_by && unit->last_start >= search->start)
				pool->units[n_kept++] = *unit;
			else if (unit->required)
				return false;
		}
		pool->n_units = n_kept;
	}
	return true;
}

static bool any_unit_expired(const struct tpu_search *search)
{
	for (uint32_t p = 0; p < search->n_pools; p++) {
		for (uint32_t i = 0; i < search->pools[p].n_units; i++) {
			if (search->pools[p].units[i].last_start < search->start)
				return true;
		}
	}
	return false;
}

/* A unit whose capacity ends too soon for one start is no use for a later one either. */
bool tpu_find_earliest(struct tpu_search *search)
{
	while ((search->start = first_fit(search)) != NEVER) {
		if (!any_unit_expired(search))
			return keep_units(search, search->start);
		if (!keep_units(search, TPU_FOREVER))
			break;
	}
	return false;
}
