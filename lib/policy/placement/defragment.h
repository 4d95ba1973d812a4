/*
 * Frees whole cubes for a waiting job, by moving small jobs to the idle hosts of cubes that are
 * broken or shared. The watcher and the simulator carry the plan out.
 */
#pragma once

#include "lib/policy/placement/place.h"

/* So that a job which agreed to move is not chased around the pod. */
#define TPU_MAX_MOVES_OF_JOB 3
#define TPU_MAX_MOVES_OF_PLAN 64

struct tpu_mover {
	uint32_t allocation;
	uint32_t n_moves; /* so far */
	time_t since; /* its attempt began; a job that has been moved is left in peace at first */
	/* For its own shape, with the hosts that it could ever have, or NULL for all. */
	struct tpu_query query;
};

struct tpu_move {
	const struct tpu_mover *mover;
	uint32_t cube;
	uint16_t hosts;
};

struct tpu_defragmenting {
	const struct tpu_query *waiter;
	const struct tpu_mover *movers; /* the running jobs that agreed to be moved */
	uint32_t n_movers;
	uint32_t n_allocations;
	time_t restart_s; /* what a move costs the job that is moved */
};

struct tpu_move_plan {
	struct tpu_move moves[TPU_MAX_MOVES_OF_PLAN];
	uint32_t n_moves;
	uint16_t *waiter_hosts; /* the caller's mask per cube, for what the waiter then starts on */
};

/*
 * False unless moves let the waiter start, and it would otherwise wait longer than a move takes.
 * They are those of the fewest chips, leaving out each job that turns out to find no room.
 */
bool tpu_defragment(struct tpu_board *board, const struct tpu_defragmenting *problem,
		    struct tpu_move_plan *plan);
