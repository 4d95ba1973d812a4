/* Fills the board from Slurm's jobs and nodes. Needs the job and node write locks. */
#pragma once

#include "select_tpuslice/state/cluster.h"

/*
 * Always starts afresh, so nothing can go stale for long. With may_reuse it keeps a board from the
 * same second, unless tpu_occupancy_outdate was called: backfill asks thousands of times a second.
 */
void tpu_occupancy_refresh(struct tpu_cluster *cluster, time_t now, bool may_reuse);
void tpu_occupancy_outdate(void);
