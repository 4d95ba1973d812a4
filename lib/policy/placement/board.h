/*
 * What placement knows of the hosts: who holds each and until when. The select plugin, the
 * reporting commands and the simulator each fill one in from their own truth. Sets of hosts are
 * masks, as in inventory.h.
 */
#pragma once

#include "lib/model/inventory/inventory.h"
#include "lib/model/record/node.h"

#define TPU_WHOLE_CUBE ((uint16_t)0xffff)
#define TPU_FOREVER ((time_t)INT64_MAX / 2)

/* Holds a host without being anyone that could be evicted. */
#define TPU_NO_ALLOCATION UINT32_MAX

/* Trees are in heap order: 1 is the cube, 2 and 3 its halves, 16 to 31 its hosts. */
#define TPU_TREE_SIZE (2 * TPU_CUBE_HOSTS)

#define TPU_TREE_DEPTH 5
/* Google's maintenance may recur this often, so a longer job never fits between two. */
#define TPU_MAINTENANCE_PERIOD_S (90 * 86400)
/* Such a job starts unless maintenance is this near. */
#define TPU_WORTHWHILE_S 86400

struct tpu_claimant {
	uint32_t job_id;
	time_t until;
};

/* A pending job's place in line. */
struct tpu_standing {
	uint32_t tier;
	uint32_t priority;
	time_t since; /* it has been eligible */
	bool recovering;
};

/* In multiples of StarvationAfter. */
#define TPU_LONGEST_DELAY 14

/* Keeps jobs off a cube between two times, for the sake of one that is starving. */
struct tpu_closure {
	uint32_t job_id;
	struct tpu_standing standing;
	time_t from;
	time_t until;
	time_t longest_delay_s; /* that it may cause a job of higher priority */
};

/* A slice that is still formed, though its job has ended. */
struct tpu_warmth {
	uint64_t id; /* never 0 */
	struct tpu_shape shape;
};

struct tpu_cube_state {
	/* The owner of the board sets these directly. */
	uint16_t working;  /* neither down nor drained */
	uint16_t foreign;  /* in a slice that someone else formed */
	uint16_t borrowed; /* held by a job that may be preempted */
	bool degraded;
	const struct tpu_closure *closure; /* see clearing.h; mostly NULL */

	/* The functions below keep these. */
	bool spare;
	bool reserved; /* in part or wholly, by Slurm for some users, and so no spare for all */
	uint16_t busy;
	uint16_t claimed;
	uint16_t ending;
	uint16_t maintained; /* of those, the ones that come back */
	uint16_t paused;
	time_t paused_until;
	uint16_t unfit[TPU_TREE_DEPTH]; /* for a unit of 1, 2, 4, 8 and 16 or more hosts */
	uint16_t warm;
	uint16_t deforming; /* free, but a job there would wait for the last slice to go */
	uint16_t struck;
	uint8_t strikes[TPU_CUBE_HOSTS];
	time_t release[TPU_TREE_SIZE]; /* the latest beneath each node; 0 if all are free */
	uint64_t weight[TPU_TREE_SIZE];
	uint32_t allocation[TPU_CUBE_HOSTS];
	struct tpu_claimant claim[TPU_CUBE_HOSTS];
	time_t end_time[TPU_CUBE_HOSTS];
	struct tpu_warmth warmth[TPU_CUBE_HOSTS];
};

struct tpu_board {
	const struct tpu_inventory *inventory; /* borrowed */
	struct tpu_cube_state *cubes;
	struct tpu_closure *closures; /* room for one for each cube */
	struct tpu_search *search;    /* scratch space, so that placing allocates nothing */
};

struct tpu_board *tpu_board_create(const struct tpu_inventory *inventory);
void tpu_board_destroy(struct tpu_board *board);

/* As created: every host that the inventory has is working and free. */
void tpu_board_reset(struct tpu_board *board);

/*
 * allocation is a small number of the caller's choice. release must be later than the "now" of any
 * query, however overdue the job is. A host that is occupied twice cannot be had by eviction.
 */
void tpu_board_occupy(struct tpu_board *board, uint32_t cube, uint16_t hosts, uint32_t allocation,
		      time_t release);
void tpu_board_vacate(struct tpu_board *board, uint32_t cube, uint16_t hosts);

/* Keeps hosts, busy or not, from all other jobs until then. An earlier claim on a host stands. */
void tpu_board_claim(struct tpu_board *board, uint32_t cube, uint16_t hosts,
		     struct tpu_claimant claim);
void tpu_board_unclaim(struct tpu_board *board, uint32_t cube, uint16_t hosts);

/* Takes up one cube of a clearing from the record of the job that it is for. */
void tpu_board_close(struct tpu_board *board, uint32_t cube, const struct tpu_closure *closure);

/* No job is placed on these hosts unless it can finish by then. The earliest time given stands. */
void tpu_board_set_end_time(struct tpu_board *board, uint32_t cube, uint16_t hosts,
			    time_t end_time);

/* Takes up what a node record says of one host. */
void tpu_board_add_node_record(struct tpu_board *board, uint32_t host,
			       const struct tpu_node_record *record, time_t now);

/* Lighter hosts are used first. */
void tpu_board_set_weights(struct tpu_board *board, uint32_t cube,
			   const uint64_t weights[TPU_CUBE_HOSTS]);

/*
 * Sets aside, in each pod whose cubes join optically, the n_spares whole cubes that a recovering
 * job could have soonest. Call it after any other change: which cubes are spare moves with the
 * load.
 */
void tpu_board_choose_spares(struct tpu_board *board, uint32_t n_spares);

static inline bool tpu_pod_is_optical(const struct tpu_pod *pod)
{
	return pod->fabric != TPU_FABRIC_STATIC && pod->generation->n_axes == 3;
}

/* Whether the cube could be part of a super-slice once its jobs have ended. */
static inline bool tpu_cube_is_sound(const struct tpu_cube_state *cube)
{
	return cube->working == TPU_WHOLE_CUBE && !cube->foreign &&
	       !cube->unfit[TPU_TREE_DEPTH - 1];
}

static inline uint16_t tpu_unfit_hosts(const struct tpu_cube_state *cube, uint32_t unit_hosts)
{
	return cube
		->unfit[__builtin_ctz(unit_hosts < TPU_CUBE_HOSTS ? unit_hosts : TPU_CUBE_HOSTS)];
}

/* For a host that is ending. */
static inline time_t tpu_last_start(const struct tpu_cube_state *cube, uint32_t place,
				    time_t duration_s)
{
	bool never_fits = cube->maintained >> place & 1 && duration_s >= TPU_MAINTENANCE_PERIOD_S;

	return cube->end_time[place] - (never_fits ? TPU_WORTHWHILE_S : duration_s);
}

/* The mask of n_hosts from first_host on, within first_host's cube. */
static inline uint16_t tpu_run_mask(uint32_t first_host, uint32_t n_hosts)
{
	if (n_hosts >= TPU_CUBE_HOSTS)
		return TPU_WHOLE_CUBE;
	return (uint16_t)(((1U << n_hosts) - 1) << first_host % TPU_CUBE_HOSTS);
}

static inline bool tpu_hosts_contain(const uint16_t *masks, uint32_t host)
{
	return masks[host / TPU_CUBE_HOSTS] >> host % TPU_CUBE_HOSTS & 1;
}

static inline void tpu_hosts_add(uint16_t *masks, uint32_t host)
{
	masks[host / TPU_CUBE_HOSTS] |= tpu_run_mask(host, 1);
}

/* Visits the place, 0 to 15, of each host in a mask. */
#define tpu_for_each_place(place, mask)                                                            \
	for (uint32_t place##_rest = (mask), (place) = 0;                                          \
	     place##_rest && ((place) = __builtin_ctz(place##_rest), true);                        \
	     place##_rest &= place##_rest - 1)
