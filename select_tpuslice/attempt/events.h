/*
 * Turns Slurm's hooks into the events of recovery. All that recovery knows is in the job records,
 * so it goes on after a restart. Each needs the job and node write locks, unless it says otherwise.
 */
#pragma once

#include "lib/model/record/patch.h"
#include "select_tpuslice/slurm/slurm.h"

/*
 * Whether the job must not start yet. Slurm takes a prolog's death by a signal for success, so we
 * wait for its word instead. Needs only the job read lock.
 */
bool tpu_attempt_is_forming(const job_record_t *job);

/* Before Slurm tells the nodes to end the job's tasks. */
void tpu_attempt_ended(job_record_t *job);

/* For every job when slurmctld starts or is reconfigured. */
void tpu_attempt_seen(job_record_t *job);

/* Returns Slurm's code: ESLURM_ALREADY_DONE if the patch comes too late. */
int tpu_attempt_patch(job_record_t *job, const struct tpu_patch *patch);

void tpu_attempt_timer(job_record_t *job);

/* For a job just read from the state file: catches up with what the journal knows of it. */
void tpu_attempt_recall(job_record_t *job);
