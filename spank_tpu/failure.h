/* Tells slurmctld of a task or a script that has failed, before Slurm itself hears of it. */
#pragma once

#include <slurm/spank.h>

#include "lib/client/job.h"

/* In srun, when it has read its options. */
void tpu_failure_read_options(void);

/* In srun, for each job of the step that has slices. */
void tpu_failure_describe(const struct tpu_job *job, bool is_whole_step);

/* In slurmstepd, if it had to ask for the job. */
void tpu_failure_note_job(const struct tpu_job *job);

/* In slurmstepd, as root, when a task has exited. Each step sends at most one report from a host.
 */
void tpu_failure_report(spank_t spank);
