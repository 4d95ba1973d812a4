/*
 * The cheapest victims that free one slice of a pool.
 *
 * Units that share a victim form a group. Each group can give 0, 1, 2 ... of its units at a cost,
 * and a knapsack over the groups finds the cheapest total. That is exact unless one group has both
 * several victims and more than EXACT_GROUP_UNITS units; such a group offers its units in rank
 * order.
 */
#include <stdlib.h>
#include <string.h>

#include "lib/policy/placement/search.h"

#define EXACT_GROUP_UNITS 10
#define NO_WAY UINT64_MAX
#define ALREADY_EVICTED UINT32_MAX

struct eviction {
	const struct tpu_search *search;
	const struct pool *pool;
	uint32_t *marks; /* per allocation: the last sum that counted it */
	uint32_t mark;
	uint32_t n_counted;
	uint32_t *group_of; /* per unit: the first unit of its group */
	uint32_t *members;  /* of the group being priced */
	bool *chosen;       /* per unit */
};

/* The allocation that must go for host to be free at the start, or TPU_NO_ALLOCATION. */
static uint32_t allocation_in_the_way(const struct tpu_search *search, uint32_t host)
{
	const struct tpu_cube_state *state = &search->board->cubes[host / TPU_CUBE_HOSTS];
	uint32_t place = host % TPU_CUBE_HOSTS;

	return state->release[TPU_CUBE_HOSTS + place] > search->start ? state->allocation[place]
								      : TPU_NO_ALLOCATION;
}

static void start_sum(struct eviction *eviction)
{
	eviction->mark++;
	eviction->n_counted = 0;
}

/* The cost of the unit's victims that this sum has not counted yet; they get the given mark. */
static uint64_t add_unit(struct eviction *eviction, uint32_t unit, uint32_t mark)
{
	uint32_t first_host = eviction->pool->units[unit].first_host;
	uint64_t cost = 0;

	for (uint32_t host = first_host; host < first_host + eviction->pool->unit_hosts; host++) {
		uint32_t allocation = allocation_in_the_way(eviction->search, host);

		if (allocation == TPU_NO_ALLOCATION ||
		    eviction->marks[allocation] >= eviction->mark)
			continue;
		eviction->marks[allocation] = mark;
		eviction->n_counted++;
		cost += eviction->search->query->eviction_costs[allocation];
	}
	return cost;
}

static uint32_t find_group(const struct eviction *eviction, uint32_t unit)
{
	while (eviction->group_of[unit] != unit)
		unit = eviction->group_of[unit];
	return unit;
}

/* first_unit_of has a zero per allocation. Units before first are in the slice already. */
static void form_groups(struct eviction *eviction, uint32_t first, uint32_t *first_unit_of)
{
	const struct pool *pool = eviction->pool;

	for (uint32_t unit = first; unit < pool->n_units; unit++) {
		eviction->group_of[unit] = unit;
		for (uint32_t i = 0; i < pool->unit_hosts; i++) {
			uint32_t allocation = allocation_in_the_way(
				eviction->search, pool->units[unit].first_host + i);
			uint32_t ours;
			uint32_t theirs;

			if (allocation == TPU_NO_ALLOCATION ||
			    eviction->marks[allocation] == ALREADY_EVICTED)
				continue;
			if (!first_unit_of[allocation])
				first_unit_of[allocation] = unit + 1;
			ours = find_group(eviction, unit);
			theirs = find_group(eviction, first_unit_of[allocation] - 1);
			eviction->group_of[ours > theirs ? ours : theirs] =
				ours > theirs ? theirs : ours;
		}
	}
	for (uint32_t unit = first; unit < pool->n_units; unit++)
		eviction->group_of[unit] = find_group(eviction, unit);
}

struct group {
	uint32_t n_members;
	bool tangled;                           /* so that which members are taken matters */
	uint32_t subset[EXACT_GROUP_UNITS + 1]; /* if tangled: the best members per count */
};

/* Lists the members of the group that starts at leader, and prices taking each count of them. */
static struct group price_group(struct eviction *eviction, uint32_t leader, uint64_t *costs)
{
	struct group group = { 0 };

	costs[0] = 0;
	start_sum(eviction);
	for (uint32_t unit = leader; unit < eviction->pool->n_units; unit++) {
		if (eviction->group_of[unit] != leader)
			continue;
		eviction->members[group.n_members++] = unit;
		costs[group.n_members] =
			costs[group.n_members - 1] + add_unit(eviction, unit, eviction->mark);
	}
	group.tangled = eviction->n_counted > 1 && group.n_members <= EXACT_GROUP_UNITS;
	for (uint32_t subset = 1; group.tangled && subset < 1U << group.n_members; subset++) {
		int count = __builtin_popcount(subset);
		uint64_t cost = 0;

		start_sum(eviction);
		tpu_for_each_place(member, subset)
			cost += add_unit(eviction, eviction->members[member], eviction->mark);
		if (!group.subset[count] || cost < costs[count]) {
			group.subset[count] = subset;
			costs[count] = cost;
		}
	}
	return group;
}

/* best[n] is the cheapest way to n units from the groups so far; taken[n], this group's share. */
static void add_group(const uint64_t *costs, uint32_t n_members, uint32_t n_wanted, uint64_t *best,
		      uint16_t *taken)
{
	for (uint32_t total = n_wanted; total; total--) {
		for (uint32_t count = 1; count <= n_members && count <= total; count++) {
			if (best[total - count] != NO_WAY &&
			    best[total - count] + costs[count] < best[total]) {
				best[total] = best[total - count] + costs[count];
				taken[total] = (uint16_t)count;
			}
		}
	}
}

/* Marks the cheapest n_wanted of the units from first on as chosen. */
static uint64_t choose_by_knapsack(struct eviction *eviction, uint32_t first, uint32_t n_wanted)
{
	uint32_t n_units = eviction->pool->n_units;
	size_t row = n_wanted + 1;
	uint32_t *first_unit_of =
		tpu_alloc(eviction->search->query->n_allocations + 1, sizeof(uint32_t));
	uint16_t *taken = tpu_alloc(n_units * row, sizeof(*taken));
	uint64_t *costs = tpu_alloc(n_units + 1, sizeof(*costs));
	uint64_t *best = tpu_alloc(1, row * sizeof(*best));
	uint64_t cost = NO_WAY;

	form_groups(eviction, first, first_unit_of);
	for (uint32_t total = 0; total <= n_wanted; total++)
		best[total] = total ? NO_WAY : 0;
	for (uint32_t unit = first; unit < n_units; unit++) {
		if (eviction->group_of[unit] == unit)
			add_group(costs, price_group(eviction, unit, costs).n_members, n_wanted,
				  best, &taken[unit * row]);
	}
	cost = best[n_wanted];
	for (uint32_t unit = n_units; n_wanted && unit-- > first;) {
		uint32_t count = taken[unit * row + n_wanted];
		struct group group;

		if (!count)
			continue;
		group = price_group(eviction, unit, costs);
		for (uint32_t i = 0; i < group.n_members; i++)
			eviction->chosen[eviction->members[i]] =
				group.tangled ? group.subset[count] >> i & 1 : i < count;
		n_wanted -= count;
	}
	free(first_unit_of);
	free(taken);
	free(costs);
	free(best);
	return cost;
}

static uint64_t choose_cheapest_unit(struct eviction *eviction, uint32_t first)
{
	uint64_t cheapest = NO_WAY;
	uint32_t best = first;

	for (uint32_t unit = first; cheapest && unit < eviction->pool->n_units; unit++) {
		uint64_t cost;

		start_sum(eviction);
		cost = add_unit(eviction, unit, eviction->mark);
		if (cost < cheapest) {
			cheapest = cost;
			best = unit;
		}
	}
	eviction->chosen[best] = true;
	return cheapest;
}

/* Keeps the rank order within both the chosen and the rest. */
static void move_chosen_first(struct pool *pool, const bool *chosen, uint32_t first)
{
	for (uint32_t i = first; i < pool->n_units; i++) {
		struct unit unit = pool->units[i];

		if (!chosen[i])
			continue;
		memmove(&pool->units[first + 1], &pool->units[first], (i - first) * sizeof(unit));
		pool->units[first++] = unit;
	}
}

void tpu_order_by_eviction(const struct tpu_search *search, struct pool *pool)
{
	struct eviction eviction = {
		.search = search,
		.pool = pool,
		.marks = tpu_alloc(search->query->n_allocations + 1, sizeof(uint32_t)),
		.group_of = tpu_alloc(pool->n_units, sizeof(uint32_t)),
		.members = tpu_alloc(pool->n_units, sizeof(uint32_t)),
		.chosen = tpu_alloc(pool->n_units, sizeof(bool)),
	};
	uint32_t first = 0;
	uint64_t cost = NO_WAY;

	for (uint32_t i = 0; i < search->n_victims; i++)
		eviction.marks[search->victims[i]] = ALREADY_EVICTED;
	pool->eviction_cost = 0;
	start_sum(&eviction);
	while (first < pool->units_per_slice && pool->units[first].required)
		pool->eviction_cost += add_unit(&eviction, first++, ALREADY_EVICTED);
	if (first == pool->units_per_slice)
		cost = 0;
	else if (first + 1 == pool->units_per_slice)
		cost = choose_cheapest_unit(&eviction, first);
	else
		cost = choose_by_knapsack(&eviction, first, pool->units_per_slice - first);
	pool->eviction_cost += cost;
	move_chosen_first(pool, eviction.chosen, first);
	free(eviction.marks);
	free(eviction.group_of);
	free(eviction.members);
	free(eviction.chosen);
}

static void add_victim(struct tpu_search *search, uint32_t allocation)
{
	for (uint32_t i = search->n_victims; i; i--) {
		if (search->victims[i - 1] == allocation)
			return;
	}
	search->victims[search->n_victims++] = allocation;
}

void tpu_evict_for_slice(struct tpu_search *search, const struct pool *pool)
{
	for (uint32_t unit = 0; unit < pool->units_per_slice; unit++) {
		for (uint32_t i = 0; i < pool->unit_hosts; i++) {
			uint32_t allocation =
				allocation_in_the_way(search, pool->units[unit].first_host + i);

			if (allocation != TPU_NO_ALLOCATION)
				add_victim(search, allocation);
		}
	}
}
