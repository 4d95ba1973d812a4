/* The whole policy: which of the units and slices that are ready at the same time is best. */
#include <stdlib.h>

#include "lib/policy/placement/search.h"

/* In eighths of the job's own duration, so that small differences leave the choice to the fit. */
#define GROWTH_STEPS 8

enum wholeness {
	CUBE_BROKEN,
	CUBE_SPLIT,
	CUBE_WHOLE,
};

#define PREFER_LOWER(a, b)                                                                         \
	do {                                                                                       \
		if ((a) != (b))                                                                    \
			return (a) < (b);                                                          \
	} while (0)
#define PREFER_HIGHER(a, b) PREFER_LOWER(b, a)

static bool unit_beats(const struct unit *a, const struct unit *b)
{
	PREFER_HIGHER(a->required, b->required);
	PREFER_HIGHER(a->rank.own_claim, b->rank.own_claim);
	PREFER_LOWER(a->rank.spare, b->rank.spare);
	PREFER_LOWER(a->rank.overruns_closure, b->rank.overruns_closure);
	/* Going by the id also keeps the cubes of one warm slice together. */
	PREFER_HIGHER(a->rank.reuses, b->rank.reuses);
	PREFER_LOWER(a->rank.weight, b->rank.weight);
	PREFER_LOWER(a->rank.spot, b->rank.spot);
	/* A plan takes what comes free last, and leaves what would stand idle to backfill. */
	PREFER_HIGHER(a->ready, b->ready);
	/* Whole cubes stay whole, and a split cube's jobs end together so that it heals. */
	PREFER_LOWER(a->rank.wholeness, b->rank.wholeness);
	PREFER_LOWER(a->rank.strikes, b->rank.strikes);
	PREFER_LOWER(a->rank.waits, b->rank.waits);
	/* The cube that will be whole again last. */
	PREFER_LOWER(a->rank.n_working, b->rank.n_working);
	PREFER_LOWER(a->rank.drain_growth, b->rank.drain_growth);
	PREFER_LOWER(a->rank.free_block, b->rank.free_block);
	PREFER_LOWER(a->rank.wrong_health, b->rank.wrong_health);
	PREFER_LOWER(a->rank.deforms, b->rank.deforms);
	return a->first_host < b->first_host;
}

bool tpu_slice_beats(const struct pool *a, const struct pool *b)
{
	const struct unit *worst_of_a = &a->units[a->units_per_slice - 1];
	const struct unit *worst_of_b = &b->units[b->units_per_slice - 1];

	PREFER_HIGHER(a->units->required, b->units->required);
	PREFER_LOWER(a->eviction_cost, b->eviction_cost);
	PREFER_HIGHER(a->units->rank.own_claim, b->units->rank.own_claim);
	PREFER_LOWER(worst_of_a->rank.spare, worst_of_b->rank.spare);
	PREFER_LOWER(worst_of_a->rank.overruns_closure, worst_of_b->rank.overruns_closure);
	PREFER_LOWER(!worst_of_a->rank.reuses, !worst_of_b->rank.reuses);
	PREFER_LOWER(worst_of_a->rank.weight, worst_of_b->rank.weight);
	PREFER_LOWER(worst_of_a->rank.spot, worst_of_b->rank.spot);
	/* A fixed slice serves no other shape. */
	PREFER_HIGHER(a->fixed, b->fixed);
	if (a->unit_hosts >= TPU_CUBE_HOSTS) {
		PREFER_LOWER(worst_of_a->rank.strikes, worst_of_b->rank.strikes);
		PREFER_LOWER(worst_of_a->rank.wrong_health, worst_of_b->rank.wrong_health);
		/* The fullest pod that will do, which leaves room for a larger job elsewhere. */
		PREFER_LOWER(a->n_units, b->n_units);
	}
	return unit_beats(a->units, b->units);
}

/* The hosts of a cube that nobody else will hold at the start. */
static uint16_t free_hosts(const struct tpu_search *search, uint32_t cube)
{
	const struct tpu_cube_state *state = &search->board->cubes[cube];
	const struct tpu_query *query = search->query;
	uint16_t hosts = state->working & ~state->foreign;

	tpu_for_each_place(place, state->busy) {
		if (state->release[TPU_CUBE_HOSTS + place] > search->start)
			hosts &= ~tpu_run_mask(place, 1);
	}
	/* A host that is not offered for a later start is one that backfill has planned. */
	if (query->allowed && search->start > query->now)
		hosts &= query->allowed[cube];
	return hosts;
}

/* How much longer the tree nodes above the unit stay split, summed over them. */
static uint8_t drain_growth(const struct tpu_search *search, const struct tpu_cube_state *state,
			    uint32_t node)
{
	time_t duration_s = later(search->query->duration_s, 1);
	time_t end = search->start + duration_s;
	time_t growth_s = 0;

	while ((node /= 2))
		growth_s += later(end - later(state->release[node], search->start), 0);
	return (uint8_t)(growth_s * GROWTH_STEPS / duration_s);
}

/* The size of the largest free tree node around the unit: what placing it there breaks up. */
static uint8_t free_block(uint16_t free_mask, uint32_t first_host, uint32_t size)
{
	for (; size < TPU_CUBE_HOSTS; size *= 2) {
		uint16_t parent = tpu_run_mask(first_host & ~(2 * size - 1), 2 * size);

		if ((free_mask & parent) != parent)
			break;
	}
	return (uint8_t)size;
}

static void rank_sub_slice(const struct tpu_search *search, const struct pool *pool,
			   uint16_t free_mask, struct unit *unit)
{
	const struct tpu_cube_state *state =
		&search->board->cubes[unit->first_host / TPU_CUBE_HOSTS];

	if (!tpu_cube_is_sound(state))
		unit->rank.wholeness = CUBE_BROKEN;
	else
		unit->rank.wholeness = free_mask == TPU_WHOLE_CUBE ? CUBE_WHOLE : CUBE_SPLIT;
	unit->rank.n_working = (uint8_t)__builtin_popcount(state->working);
	/* Also on a broken cube, since the repair does not wait for its jobs. */
	unit->rank.drain_growth =
		drain_growth(search, state, tree_node(unit->first_host, pool->unit_hosts));
	unit->rank.free_block = free_block(free_mask, unit->first_host, pool->unit_hosts);
	/* A degraded cube costs a sub-slice nothing, so healthy ones are left for super-slices. */
	unit->rank.wrong_health = !state->degraded;
}

/* Only a job that the closure does not bind can do so, and it does as a last resort. */
static bool overruns(const struct tpu_search *search, const struct tpu_closure *closure)
{
	return closure->job_id != search->query->job_id && search->start < closure->until &&
	       search->start + search->query->duration_s > closure->from;
}

static struct rank basic_rank(const struct tpu_search *search, const struct pool *pool,
			      uint32_t first_host)
{
	const struct tpu_cube_state *state = &search->board->cubes[first_host / TPU_CUBE_HOSTS];
	uint32_t place = first_host % TPU_CUBE_HOSTS;
	uint16_t strikes = 0;

	tpu_for_each_place(struck, state->struck & tpu_run_mask(first_host, pool->unit_hosts))
		strikes += state->strikes[struck];
	return (struct rank){
		.strikes = strikes,
		.waits = state->deforming & tpu_run_mask(first_host, pool->unit_hosts),
		.own_claim = state->claimed >> place & 1 &&
			     state->claim[place].job_id == search->query->job_id,
		.spare = state->spare,
		.overruns_closure = state->closure && overruns(search, state->closure),
		.weight = state->weight[tree_node(first_host, pool->unit_hosts)],
		.wrong_health = state->degraded,
		.spot = search->board->inventory->cubes[first_host / TPU_CUBE_HOSTS].spot,
	};
}

static int compare_units(const void *a, const void *b)
{
	return unit_beats(a, b) ? -1 : unit_beats(b, a);
}

static void move_best_first(struct pool *pool)
{
	struct unit *best = pool->units;
	struct unit first = *best;

	for (uint32_t i = 1; i < pool->n_units; i++) {
		if (unit_beats(&pool->units[i], best))
			best = &pool->units[i];
	}
	pool->units[0] = *best;
	*best = first;
}

void tpu_rank_units(const struct tpu_search *search, struct pool *pool, uint64_t n_wanted)
{
	bool splits_cubes = pool->unit_hosts < TPU_CUBE_HOSTS && !pool->fixed;
	uint32_t last_cube = UINT32_MAX;
	uint16_t free_mask = 0;

	for (uint32_t i = 0; i < pool->n_units; i++) {
		struct unit *unit = &pool->units[i];
		uint32_t cube = unit->first_host / TPU_CUBE_HOSTS;

		if (search->query->geometry_only) {
			unit->rank = (struct rank){ 0 };
			continue;
		}
		unit->rank = basic_rank(search, pool, unit->first_host);
		if (!splits_cubes)
			continue;
		if (cube != last_cube)
			free_mask = free_hosts(search, cube);
		last_cube = cube;
		rank_sub_slice(search, pool, free_mask, unit);
	}
	tpu_rank_warmth(search, pool);
	if (n_wanted > 1)
		qsort(pool->units, pool->n_units, sizeof(*pool->units), compare_units);
	else if (pool->n_units)
		move_best_first(pool);
}
