/* Slurm kills the prologs and epilogs that still run when it stops or reconfigures. */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

/* What is held must be released if this slurmctld goes on, because its successor did not start. */
typedef void tpu_plan_release(uint32_t job_id, int64_t delay_ms);

/*
 * With no lock held; only 24.11. It has unloaded the priority plugin by then, and would crash at
 * the end of a requeued job's epilog. So it is kept from acting on those ends, which it would not
 * save.
 */
void tpu_slurm_hold_epilogs(tpu_plan_release *plan_release);
void tpu_slurm_release_epilog(job_record_t *job);

/*
 * If a prolog ends then, even by that kill, Slurm can save the job as started and never send the
 * launch. Our prolog runs for every job. This, from select_p_job_begin, has Slurm ask
 * select_p_job_ready before it launches a script. A job that ends in its prolog keeps the mark, as
 * if it had --wait-all-nodes=1.
 */
void tpu_slurm_guard_launch(job_record_t *job);

/* From select_p_job_ready. A held job is saved as still in its prolog, which Slurm runs again. */
bool tpu_slurm_hold_launch(job_record_t *job, tpu_plan_release *plan_release);
void tpu_slurm_release_launch(job_record_t *job);
