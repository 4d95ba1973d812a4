/* In sbatch: a job that tpuslice restarts is neither submitted twice nor reported as failed. */
#pragma once

#include <slurm/spank.h>

#include "lib/model/shape/shape.h"

/* Before anything changes the environment. job_id is that of the enclosing TPU job, or 0. */
void tpu_sbatch_begin(uint32_t job_id);

/* For each component. An error means that a warned job is submitting itself again. */
enum tpu_status tpu_sbatch_prepare(spank_t spank, struct tpu_shape shape, struct tpu_error *err);

/* With --wait, waits on through a restart for a fault that showed late, and ends as the job did. */
void tpu_sbatch_end(void);
