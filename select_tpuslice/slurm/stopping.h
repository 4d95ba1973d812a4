/*
 * When 24.11 stops or reconfigures, it unloads the priority plugin and then kills the epilogs. If
 * one was a requeued job's, it crashes as it gives that job a priority. Our epilogs can run for
 * long.
 */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

/* Once it is stopping, keeps Slurm from acting on their ends. The saved state does not change. */
void tpu_slurm_hold_epilogs(void (*plan_release)(uint32_t job_id, int64_t delay_ms));

/* For a slurmctld that goes on, because its successor did not start. */
void tpu_slurm_release_epilog(job_record_t *job);
