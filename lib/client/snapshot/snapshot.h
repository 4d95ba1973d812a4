/*
 * The cluster at one moment, as the user who asks may see it: Slurm's nodes and jobs, host by host
 * and as a board for placement. It reads Slurm alone, so it needs no credentials.
 */
#pragma once

#include "lib/client/controller.h"
#include "lib/client/job.h"
#include "lib/client/node.h"
#include "lib/client/partition.h"
#include "lib/policy/placement/board.h"

/* From best to worst. */
enum tpu_health {
	TPU_HEALTH_GOOD,
	TPU_HEALTH_REROUTED, /* of a whole cube only */
	TPU_HEALTH_ENDING,   /* maintenance is announced */
	TPU_HEALTH_DRAINED,
	TPU_HEALTH_DOWN,
	TPU_HEALTH_ABSENT, /* from the inventory, or from Slurm */
	TPU_HEALTH_KINDS,
};

enum tpu_use {
	TPU_USE_FREE,
	TPU_USE_SPARE,
	TPU_USE_KEPT, /* for a job that waits; only after tpu_snapshot_show_claims */
	TPU_USE_RESERVED,
	TPU_USE_FOREIGN,
	TPU_USE_RELEASING,
	TPU_USE_FORMING,
	TPU_USE_RUNNING,
	TPU_USE_MIXED, /* of a partition only */
	TPU_USE_KINDS,
};

extern const char *const tpu_health_names[TPU_HEALTH_KINDS];
extern const char *const tpu_use_names[TPU_USE_KINDS];

struct tpu_host_view {
	enum tpu_health health;
	enum tpu_use use;
	const struct tpu_node *node; /* NULL if absent */
	bool warm;                   /* free, and in a slice that has outlived its job */
	const struct tpu_job *job;   /* NULL if there is none, or PrivateData hides it */
};

struct tpu_snapshot {
	time_t now;
	struct tpu_controller controller;
	struct tpu_config *config;
	struct tpu_nodes nodes;
	struct tpu_jobs jobs;
	struct tpu_slurm_partitions partitions; /* only once tpu_snapshot_plan has run */

	struct tpu_host_view *hosts; /* by id */
	/* An allocation is an index into jobs. Hosts of hidden jobs are held for ever. */
	struct tpu_board *board;
};

/* The caller clears the snapshot, whatever the result. */
enum tpu_status tpu_snapshot_load(struct tpu_snapshot *snapshot, struct tpu_error *err);

/* The half of loading that does no I/O: fills in hosts and board from the members above them. */
void tpu_snapshot_derive(struct tpu_snapshot *snapshot);

/* Frees only what was derived or planned, for a snapshot whose other members are borrowed. */
void tpu_snapshot_underive(struct tpu_snapshot *snapshot);
void tpu_snapshot_clear(struct tpu_snapshot *snapshot);

static inline bool tpu_health_is_usable(enum tpu_health health)
{
	return health < TPU_HEALTH_DRAINED;
}
