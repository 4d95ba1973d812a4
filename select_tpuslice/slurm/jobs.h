/*
 * Writes to a job's record. Each needs the job write lock and serves every release, unless it says
 * otherwise.
 */
#pragma once

#include "lib/base/error.h"
#include "select_tpuslice/slurm/slurm.h"

/* Takes over text, a string of Slurm's allocator, and asks for the state to be saved. */
void tpu_slurm_set_admin_comment(job_record_t *job, char *text);

/* Takes over text likewise. NULL clears the comment. */
void tpu_slurm_set_system_comment(job_record_t *job, char *text);

/* Overrides a variable for the batch script or salloc's shell. It is saved with the job. */
void tpu_slurm_setenv(job_record_t *job, const char *name, const char *format, ...) TPU_PRINTF(3);

/* Adds NAME=VALUE to the environment of prologs and epilogs, where it has the prefix SPANK_. */
void tpu_slurm_add_script_variable(job_record_t *job, const char *assignment);

/* The job starts only when select_p_job_ready says so, and ends when any of its nodes fails. */
void tpu_slurm_require_all_nodes(job_record_t *job);

/* Across a requeue Slurm keeps the worst status of any step, and what the job is billed. */
void tpu_slurm_forget_last_attempt(job_record_t *job);

/* BatchStartTimeout counts from here, and no longer from the allocation. */
void tpu_slurm_note_activity(job_record_t *leader);

/* For a job that tpuslice restarts: MaxRecoveries limits that, and no rule of Slurm's. */
void tpu_slurm_forestall_hold(job_record_t *job);

void tpu_slurm_make_exclusive(job_record_t *job);

/* What cons_tres would leave behind after a test. start is 0 unless the test asks for one. */
void tpu_slurm_note_choice(job_record_t *job, bitstr_t *nodes, uint32_t n_cpus, time_t start);

/* For the batch script and for its steps. */
void tpu_slurm_append_output(job_record_t *leader);

/* A fixed priority is one that the priority plugin leaves alone. */
void tpu_slurm_set_priority(job_record_t *job, uint32_t priority, bool fixed);

/* As its user would, so that the user can release it. */
void tpu_slurm_hold(job_record_t *job, const char *why);
void tpu_slurm_release(job_record_t *job, uint32_t priority);

/* For a pending job, which keeps at least a minute. Returns the seconds that are left to cut. */
uint32_t tpu_slurm_cut_time_limit(job_record_t *job, uint32_t used_s);

void tpu_slurm_forbid_requeue(job_record_t *job);

/* These two act on all components of a heterogeneous job. */
void tpu_slurm_set_begin_time(job_record_t *job, time_t begin);
void tpu_slurm_raise_restart_count(job_record_t *job, uint32_t restart_count);

/*
 * At start-up, for the id of a job that was never saved. Its hosts may still run it, and would be
 * drained ("Duplicate jobid") if another job came with that id.
 */
void tpu_slurm_retire_job_id(uint32_t job_id);
