#include "lib/policy/placement/defragment.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/array.h"

/* Each try rules out one job that found no room. */
#define MAX_TRIES 16
/* A move costs its hosts; of equal sets, the one with fewer jobs is cheaper. */
#define HOST_COST 1024

struct planning {
	struct tpu_board *board;
	const struct tpu_defragmenting *problem;
	struct tpu_move_plan *plan;
	const struct tpu_mover **mover_of; /* by allocation, as is the next */
	uint64_t *costs;                   /* 0 for a job that stays */
	uint16_t *room;                    /* a mask per cube, as is the next */
	uint16_t *allowed;
};

static uint32_t hosts_of(const struct tpu_query *query)
{
	return tpu_shape_hosts(query->shape, query->chips_per_host);
}

static bool may_move(const struct tpu_defragmenting *problem, const struct tpu_mover *mover)
{
	return mover->n_moves < TPU_MAX_MOVES_OF_JOB && mover->query.max_slices == 1 &&
	       hosts_of(&mover->query) < TPU_CUBE_HOSTS &&
	       (!mover->n_moves || problem->waiter->now - mover->since >= problem->restart_s);
}

/* Largest first, so that they pack. */
static int compare_moves(const void *first, const void *second)
{
	const struct tpu_mover *a = ((const struct tpu_move *)first)->mover;
	const struct tpu_mover *b = ((const struct tpu_move *)second)->mover;
	int by_size = TPU_ORDER(hosts_of(&b->query), hosts_of(&a->query));

	return by_size ? by_size : TPU_ORDER(a->allocation, b->allocation);
}

/* Placement's own search for the cheapest victims finds the jobs to move. */
static bool choose_movers(struct planning *planning)
{
	struct tpu_move_plan *plan = planning->plan;
	struct tpu_query query = *planning->problem->waiter;
	struct tpu_placement placement;

	query.not_after = query.now;
	query.max_slices = query.min_slices;
	query.eviction_costs = planning->costs;
	query.n_allocations = planning->problem->n_allocations;
	if (tpu_place(planning->board, &query, &placement) != TPU_OK || !placement.n_victims ||
	    placement.n_victims > TPU_MAX_MOVES_OF_PLAN)
		return false;
	plan->n_moves = placement.n_victims;
	for (uint32_t i = 0; i < plan->n_moves; i++)
		plan->moves[i].mover = planning->mover_of[placement.victims[i]];
	qsort(plan->moves, plan->n_moves, sizeof(*plan->moves), compare_moves);
	memset(plan->waiter_hosts, 0, planning->board->inventory->n_cubes * sizeof(uint16_t));
	for (uint32_t i = 0; i < placement.n_slices * placement.hosts_per_slice; i++)
		tpu_hosts_add(plan->waiter_hosts, placement.hosts[i]);
	return true;
}

static bool find_room(struct planning *planning, struct tpu_move *move)
{
	struct tpu_query query = move->mover->query;
	struct tpu_placement placement;

	for (uint32_t cube = 0; cube < planning->board->inventory->n_cubes; cube++) {
		const struct tpu_closure *closure = planning->board->cubes[cube].closure;
		bool is_kept = closure && closure->job_id != planning->problem->waiter->job_id;

		planning->allowed[cube] = is_kept ? 0 : planning->room[cube];
		if (query.allowed)
			planning->allowed[cube] &= query.allowed[cube];
	}
	/* The waiter's own clearing ends as it starts, and so binds nobody. */
	query.standing.recovering = true;
	query.allowed = planning->allowed;
	query.not_after = query.now;
	query.eviction_costs = NULL;
	if (tpu_place(planning->board, &query, &placement) != TPU_OK)
		return false;
	move->cube = placement.hosts[0] / TPU_CUBE_HOSTS;
	move->hosts = tpu_run_mask(placement.hosts[0], placement.hosts_per_slice);
	planning->room[move->cube] &= ~move->hosts;
	return true;
}

/* NULL if all of them find room. */
static const struct tpu_mover *first_without_room(struct planning *planning)
{
	struct tpu_move_plan *plan = planning->plan;

	for (uint32_t cube = 0; cube < planning->board->inventory->n_cubes; cube++) {
		const struct tpu_cube_state *state = &planning->board->cubes[cube];
		bool is_whole = tpu_cube_is_sound(state) && !state->busy;

		planning->room[cube] =
			plan->waiter_hosts[cube] || is_whole ? 0 : state->working & ~state->busy;
	}
	for (uint32_t i = 0; i < plan->n_moves; i++) {
		if (!find_room(planning, &plan->moves[i]))
			return plan->moves[i].mover;
	}
	return NULL;
}

static bool search(struct planning *planning)
{
	for (int try = 0; try < MAX_TRIES && choose_movers(planning); try++) {
		const struct tpu_mover *stuck = first_without_room(planning);

		if (!stuck)
			return true;
		planning->costs[stuck->allocation] = 0;
	}
	return false;
}

bool tpu_defragment(struct tpu_board *board, const struct tpu_defragmenting *problem,
		    struct tpu_move_plan *plan)
{
	uint32_t n_cubes = board->inventory->n_cubes;
	struct planning planning = { .board = board, .problem = problem, .plan = plan };
	struct tpu_placement unaided;
	bool found;

	if (!problem->n_movers || hosts_of(problem->waiter) < TPU_CUBE_HOSTS ||
	    tpu_place(board, problem->waiter, &unaided) != TPU_OK ||
	    unaided.start - problem->waiter->now <= problem->restart_s)
		return false;
	planning.mover_of = tpu_alloc(problem->n_allocations, sizeof(*planning.mover_of));
	planning.costs = tpu_alloc(problem->n_allocations, sizeof(*planning.costs));
	planning.room = tpu_alloc(n_cubes, sizeof(*planning.room));
	planning.allowed = tpu_alloc(n_cubes, sizeof(*planning.allowed));
	for (uint32_t i = 0; i < problem->n_movers; i++) {
		const struct tpu_mover *mover = &problem->movers[i];

		planning.mover_of[mover->allocation] = mover;
		if (may_move(problem, mover))
			planning.costs[mover->allocation] = hosts_of(&mover->query) * HOST_COST + 1;
	}
	found = search(&planning);
	free(planning.mover_of);
	free(planning.costs);
	free(planning.room);
	free(planning.allowed);
	return found;
}
