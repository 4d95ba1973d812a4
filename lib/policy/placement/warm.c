/* How a unit stands to the slices that have outlived their jobs. */
#include "lib/policy/placement/search.h"

static uint32_t count_units_of(const struct pool *pool, uint64_t warm_id)
{
	uint32_t n_units = 0;

	for (uint32_t i = 0; i < pool->n_units; i++)
		n_units += pool->units[i].rank.reuses == warm_id;
	return n_units;
}

void tpu_rank_warmth(const struct tpu_search *search, struct pool *pool)
{
	for (uint32_t i = 0; i < pool->n_units; i++) {
		struct unit *unit = &pool->units[i];
		const struct tpu_cube_state *state =
			&search->board->cubes[unit->first_host / TPU_CUBE_HOSTS];
		const struct tpu_warmth *warmth = &state->warmth[unit->first_host % TPU_CUBE_HOSTS];
		uint16_t hosts = tpu_run_mask(unit->first_host, pool->unit_hosts);

		unit->rank.deforms = state->warm & hosts;
		if ((state->warm & hosts) == hosts &&
		    tpu_shape_equal(warmth->shape, search->query->shape))
			unit->rank.reuses = warmth->id;
	}
	/* Part of a super-slice is no better than any other cube. */
	for (uint32_t i = 0; pool->units_per_slice > 1 && i < pool->n_units; i++) {
		struct rank *rank = &pool->units[i].rank;

		if (rank->reuses && count_units_of(pool, rank->reuses) < pool->units_per_slice)
			rank->reuses = 0;
	}
}
