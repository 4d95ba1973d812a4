/*
 * The working state of one placement; private to this folder.
 *
 * A slice is built from units. A unit is a tree node, a fixed slice, an aligned run of 2D cubes or,
 * where cubes join optically, one cube. A pod's usable units form a pool, and any `units_per_slice`
 * of one pool make a legal slice; so legality is settled before any policy has a say.
 */
#pragma once

#include "lib/policy/placement/place.h"

/* How much a unit's use costs the jobs that come later; see rank.c. */
struct rank {
	bool own_claim;
	bool spare;
	bool overruns_closure;
	uint8_t wholeness;
	uint16_t strikes;
	bool waits;
	uint8_t n_working;
	uint8_t drain_growth;
	uint8_t free_block;
	bool wrong_health;
	bool spot;
	bool deforms;
	uint64_t reuses; /* the id of the warm slice that it is, or is part of; else 0 */
	uint64_t weight;
};

struct unit {
	uint32_t first_host;
	bool required;
	time_t ready;
	time_t last_start;
	struct rank rank;
};

struct pool {
	struct unit *units;
	uint32_t n_units;
	uint32_t n_required;
	uint32_t unit_hosts;
	uint32_t units_per_slice;
	bool fixed;
	uint64_t eviction_cost; /* of the slice that its first units make */
};

struct tpu_search {
	const struct tpu_board *board;
	const struct tpu_query *query;
	time_t start;
	struct pool *pools;
	uint32_t n_pools;
	struct unit *units;
	time_t *unit_times;
	time_t *slice_times;
	uint32_t *hosts;
	uint32_t *victims;
	uint32_t n_victims;
};

static inline time_t later(time_t a, time_t b)
{
	return a > b ? a : b;
}

static inline uint32_t tree_node(uint32_t first_host, uint32_t n_hosts)
{
	if (n_hosts >= TPU_CUBE_HOSTS)
		return 1;
	return (TPU_CUBE_HOSTS + first_host % TPU_CUBE_HOSTS) >> __builtin_ctz(n_hosts);
}

static inline bool is_evictable(const struct tpu_query *query, uint32_t allocation)
{
	return allocation < query->n_allocations && query->eviction_costs[allocation];
}

static inline uint32_t required_slices(const struct pool *pool)
{
	return (pool->n_required + pool->units_per_slice - 1) / pool->units_per_slice;
}

struct tpu_search *tpu_search_create(const struct tpu_board *board);
void tpu_search_destroy(struct tpu_search *search);

/* units.c. Fills the pools. False if a required host is in no usable unit. */
bool tpu_collect_units(struct tpu_search *search);

/* earliest.c. Sets start and leaves in the pools only the units usable then. False if never. */
bool tpu_find_earliest(struct tpu_search *search);

/* rank.c. Puts the pool's best n_wanted units first, best first. */
void tpu_rank_units(const struct tpu_search *search, struct pool *pool, uint64_t n_wanted);
/* Compares the slices that the first units of two pools make. */
bool tpu_slice_beats(const struct pool *a, const struct pool *b);

/* warm.c. Fills in `reuses` and `deforms`. */
void tpu_rank_warmth(const struct tpu_search *search, struct pool *pool);

/* evict.c. Moves the units that are cheapest to free to the front, and sets eviction_cost. */
void tpu_order_by_eviction(const struct tpu_search *search, struct pool *pool);
/* Adds the allocations in the way of the pool's first slice to the victims. */
void tpu_evict_for_slice(struct tpu_search *search, const struct pool *pool);
