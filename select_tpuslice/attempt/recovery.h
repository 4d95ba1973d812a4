/*
 * Where the rest of the controller calls recovery. All that recovery knows is in the job records,
 * so it goes on after a restart. Every call needs the job and node write locks.
 */
#pragma once

#include "lib/model/record/job.h"
#include "lib/model/record/patch.h"
#include "select_tpuslice/slurm/slurm.h"

/* The record has its new grant; the caller stores it. */
void tpu_recovery_job_begins(job_record_t *job, struct tpu_job_record *record);

/*
 * Whether the job must not start yet. Slurm takes a prolog's death by a signal for success, so we
 * wait for its word instead. This call alone needs only the job read lock.
 */
bool tpu_recovery_job_is_forming(const job_record_t *job);

/* Before Slurm tells the nodes to end the job's tasks. */
void tpu_recovery_job_ends(job_record_t *job);

/* For a job that has begun, and for every job when slurmctld starts or is reconfigured. */
void tpu_recovery_job_seen(job_record_t *job);

/* Returns Slurm's code: ESLURM_ALREADY_DONE if the patch comes too late. */
int tpu_recovery_patch(job_record_t *job, const struct tpu_patch *patch, uint32_t uid);

/* Takes the job's next step. Returns the milliseconds until the one after, or TPU_NO_VISIT. */
int64_t tpu_recovery_visit(job_record_t *job);
