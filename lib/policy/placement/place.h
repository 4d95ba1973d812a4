/*
 * Finds the earliest legal slices for a request and, among those, the best. It changes nothing that
 * the board says, does no I/O, and gives the same answer for the same board and query. One board
 * serves one thread at a time.
 */
#pragma once

#include "lib/policy/placement/board.h"

struct tpu_query {
	const struct tpu_generation *generation;
	uint32_t chips_per_host;
	struct tpu_shape shape; /* legal for the generation */
	uint32_t min_slices;    /* at least 1 */
	uint32_t max_slices;    /* as many as fit at the start of min_slices, up to this */
	uint32_t job_id;        /* claims in its name do not stand in its way; 0 for none */
	struct tpu_standing standing;

	const uint16_t *allowed;  /* a mask per cube; NULL for every working host */
	const uint16_t *required; /* hosts that must be in the answer; may be NULL */

	time_t now;
	time_t not_before; /* 0 for now */
	time_t not_after;  /* the latest start that is of interest; 0 for any */
	time_t duration_s;

	/* Per allocation, the cost of evicting it, or 0 if it must stay. NULL if all must. */
	const uint64_t *eviction_costs;
	uint32_t n_allocations;

	bool geometry_only; /* ask whether it could ever fit: ignore all that the board says */
	bool healthy_only;  /* no degraded cubes */
	bool may_use_spares;
};

/* The arrays belong to the board and hold until its next placement. */
struct tpu_placement {
	time_t start;
	uint32_t n_slices;
	uint32_t hosts_per_slice;
	const uint32_t *hosts; /* slice after slice, each in tree order */
	uint32_t n_victims;
	const uint32_t *victims; /* allocations */
};

/*
 * TPU_OK, TPU_NOT_NOW if nothing fits, or TPU_NO_MEMORY (only when evicting). The victims are the
 * cheapest set that frees one slice; several slices are freed one after another.
 */
enum tpu_status tpu_place(struct tpu_board *board, const struct tpu_query *query,
			  struct tpu_placement *placement);

/*
 * A closure outranks mere age, and even that only for a while. It yields to recovery, to a higher
 * partition tier, and to a later job that the site's priorities have put ahead.
 */
static inline bool tpu_closure_binds(const struct tpu_closure *closure,
				     const struct tpu_query *query)
{
	const struct tpu_standing *ours = &query->standing;
	const struct tpu_standing *theirs = &closure->standing;

	if (query->job_id == closure->job_id || ours->recovering)
		return false;
	if (ours->tier != theirs->tier)
		return ours->tier < theirs->tier;
	return ours->priority <= theirs->priority ||
	       (ours->since <= theirs->since &&
		query->now - ours->since < closure->longest_delay_s);
}

/* Whether a closure keeps the job from starting on the cube now. */
static inline bool tpu_cube_is_closed(const struct tpu_cube_state *state,
				      const struct tpu_query *query)
{
	return state->closure && tpu_closure_binds(state->closure, query) &&
	       query->now + query->duration_s > state->closure->from;
}

/* Whether the pod has slices of the query's generation, machine type and shape at all. */
bool tpu_pod_offers(const struct tpu_inventory *inventory, const struct tpu_pod *pod,
		    const struct tpu_query *query);
