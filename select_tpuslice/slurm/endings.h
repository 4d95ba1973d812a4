/*
 * Ending a job, and mending how Slurm ended one. Each needs the job and node write locks and serves
 * every release, unless it says otherwise. Those that end a job call select_p_job_fini.
 */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

/* These take the leader of a heterogeneous job. */
int tpu_slurm_requeue(job_record_t *job);
void tpu_slurm_end_as_node_failure(job_record_t *job);
void tpu_slurm_end_as_hung(job_record_t *job);

/* Makes a node failure of a job that has just ended with its own exit status. */
void tpu_slurm_recast_as_node_failure(job_record_t *job);

/* From select_p_job_fini. Slurm has sent slurmdbd the AdminComment before the end was in it. */
void tpu_slurm_account_end_again(job_record_t *job);

void tpu_slurm_mark_configuring(job_record_t *job);

/* Setting the first one down has Slurm requeue or end the job. */
void tpu_slurm_set_nodes_down(job_record_t *job, bitstr_t *dead, char *reason);

/*
 * From select_p_job_fini, within the call above. Slurm would send its terminate message even to the
 * dead nodes, and retry for 10 s while those that they should forward it to wait.
 */
void tpu_slurm_skip_dead_nodes(job_record_t *job);

/*
 * From select_p_job_fini; only 22.05. Its reconfigure counts a completing job as exclusive again if
 * the controller's epilog is running, and never takes that back. Once their next job had ended, its
 * nodes would take no more.
 */
void tpu_slurm_correct_exclusive_counts(const job_record_t *job);

/* These put right a job just read from the state file, before Slurm counts it. */
void tpu_slurm_mark_launched(job_record_t *job);
void tpu_slurm_note_failed_step(job_record_t *job);
void tpu_slurm_set_exit_code(job_record_t *job, uint32_t exit_code);

/*
 * For a launch that Slurm had not saved. It aborts only what a node still runs, and a slurmd that
 * was never told to end a job takes the next launch for a duplicate, and is drained.
 */
void tpu_slurm_abort_on(job_record_t *job, char *hosts);

/* Gives a running or pending job that final state, with the exit code that it has. */
void tpu_slurm_finish(job_record_t *leader, uint32_t state);
