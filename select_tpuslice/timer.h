/*
 * The one thread: it comes back to jobs at a given time, for the steps of recovery that no hook of
 * Slurm announces. It keeps only job ids, and takes slurmctld's locks only when a job is due.
 */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

/* visit is called under the job and node write locks. */
void tpu_timer_init(void (*visit)(job_record_t *job));

/* Takes the place of any visit to that job that was planned. */
void tpu_timer_set(uint32_t job_id, int64_t delay_ms);

/* Calls the errand soon, under the same locks. It takes the place of one that is waiting. */
void tpu_timer_call(void (*errand)(void));
