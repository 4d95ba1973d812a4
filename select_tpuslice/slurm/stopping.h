/* Slurm kills the prologs and epilogs that still run when it stops or reconfigures. */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

/*
 * With no lock held; only 24.11. It has unloaded the priority plugin by then, and would crash at
 * the end of a requeued job's epilog. So it is kept from acting on those ends, which it would not
 * save.
 */
void tpu_slurm_hold_epilogs(void (*plan_release)(uint32_t job_id, int64_t delay_ms));

/* For a slurmctld that goes on, because its successor did not start. */
void tpu_slurm_release_epilog(job_record_t *job);

/*
 * From 25.05, it saves the job of a killed prolog as started, and never sends the launch. Our
 * prolog runs for every job. The first, from select_p_job_begin, has Slurm ask select_p_job_ready
 * before it launches a script; the second answers, and takes the mark off. A job that ends in its
 * prolog keeps it, which Slurm reads as --wait-all-nodes=1.
 */
void tpu_slurm_guard_launch(job_record_t *job);
bool tpu_slurm_would_lose_launch(job_record_t *job);
