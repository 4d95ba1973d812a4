/* Asks placement about a job from outside slurmctld, with the inputs that the scheduler has. */
#pragma once

#include "lib/client/snapshot/snapshot.h"
#include "lib/policy/explain/explain.h"

/*
 * Reads Slurm's partitions, and puts the jobs' claims on the board. With frees_reserved, idle hosts
 * of a reservation count as free.
 */
enum tpu_status tpu_snapshot_plan(struct tpu_snapshot *snapshot, bool frees_reserved,
				  struct tpu_error *err);

/* Instead, for what only reports: idle hosts that are claimed or being cleared count as kept. */
void tpu_snapshot_show_claims(struct tpu_snapshot *snapshot);

struct tpu_job_query {
	struct tpu_query query;
	uint16_t *masks;  /* query.allowed; the caller frees it */
	bool is_complete; /* false if its constraint is too involved to be taken into account */
};

/* For a job that has a record. */
struct tpu_job_query tpu_snapshot_query(const struct tpu_snapshot *snapshot,
					const struct tpu_job *job);

/* Leaves out the hosts that are in a reservation now. */
void tpu_snapshot_avoid_reserved(const struct tpu_snapshot *snapshot, uint16_t *masks);

struct tpu_standing tpu_snapshot_standing(const struct tpu_snapshot *snapshot,
					  const struct tpu_job *job);

struct tpu_job_ids tpu_snapshot_job_ids(const struct tpu_snapshot *snapshot);
