/*
 * A thread that comes back to jobs at a given time, for the steps of recovery that no hook of Slurm
 * announces. It keeps only job ids, and takes slurmctld's locks only when a job is due.
 */
#pragma once

#include <stdint.h>

#define TPU_NO_VISIT (-1)
/* In place of a job id: a visit of tpu_reasons_update. */
#define TPU_PENDING_JOBS UINT32_MAX
/* Likewise, of tpu_tethers_sweep. */
#define TPU_TETHERED_JOBS (UINT32_MAX - 1)

/* Has tpu_recovery_visit called for the job, in place of any visit that was planned. */
void tpu_timer_set(uint32_t job_id, int64_t delay_ms);
