/* A step's fence: srun says what it holds, and slurmstepd sets it before any task starts. */
#pragma once

#include <slurm/spank.h>

#include "lib/client/job.h"

/* For each job of the step, in srun; in slurmstepd, if it had to ask for the job. */
void tpu_step_fence_describe(const struct tpu_job *job);

/* In slurmstepd, as root. */
void tpu_step_fence_set(spank_t spank);

/*
 * In a task, before the handover ends. It ends a task that must not run without its fence. Returns
 * whether the task waits to be told that the fence stands.
 */
bool tpu_step_fence_report(spank_t spank);
