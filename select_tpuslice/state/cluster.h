/*
 * The configuration in force and what is sized by it. It is replaced only under slurmctld's node
 * write lock. Nothing here has a lock of its own: the board and the scratch masks belong to whoever
 * holds the job write lock, or else the mutex of admission.c.
 */
#pragma once

#include "lib/model/config/config.h"
#include "lib/policy/placement/board.h"
#include "select_tpuslice/state/node_map.h"

struct tpu_cluster {
	struct tpu_config *config; /* only what lib/model/config/digest.h carries */
	const struct tpu_inventory *inventory;
	struct tpu_node_map *nodes;
	struct tpu_board *board;
	/* Scratch: one mask per cube each. */
	uint16_t *allowed;
	uint16_t *required;
	uint16_t *masks;
};

/* NULL while there is no usable configuration; tpu_cluster_problem then says why. */
struct tpu_cluster *tpu_cluster(void);
const char *tpu_cluster_problem(void);

/* Has tpuslice.conf read. If it is bad, logs why and keeps, or reads back, the last good one. */
void tpu_cluster_load(void);
void tpu_cluster_unload(void);
