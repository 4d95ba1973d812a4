/* Ends an attempt that has to go: warns the job, kills its tasks and requeues it. */
#pragma once

#include "select_tpuslice/attempt/case.h"

/*
 * Dooms a running attempt, or brings its doom forward. dead_hosts is a host list or "". Returns as
 * tpu_recovery_visit; the attempt ends at a visit.
 */
int64_t tpu_stop_doom(struct tpu_case *self, enum tpu_ending ending, const char *detail,
		      const char *dead_hosts);
int64_t tpu_stop_visit(struct tpu_case *self);

/* Kills the steps on those nodes that are neither dead nor down, without Slurm's KillWait. */
void tpu_stop_kill_steps(const struct tpu_case *self);
void tpu_stop_kill_script(const struct tpu_case *self);

/* From the hook that precedes Slurm's message to end the job. */
void tpu_stop_spare_dead_hosts(const struct tpu_case *self);
