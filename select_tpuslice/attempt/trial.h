/* What recovery asks of placement. Each changes the record, and needs the job write lock. */
#pragma once

#include "lib/model/record/job.h"
#include "lib/model/record/patch.h"
#include "select_tpuslice/slurm/slurm.h"

/* Claims what is left whole of the job's slices. */
void tpu_trial_claim_survivors(job_record_t *job, struct tpu_job_record *record, time_t now);

/* After that, if nothing is lost: the slices stay formed for the next attempt. */
void tpu_trial_keep_slices(const job_record_t *job, struct tpu_job_record *record);

/*
 * Claims the hosts that a running job would move to, and names the slices that can be formed while
 * it runs. False if it cannot move now.
 */
bool tpu_trial_claim_move(job_record_t *job, struct tpu_job_record *record,
			  const struct tpu_patch *patch, time_t now);

/* Sizes a pending job for the best of its shapes. Returns whether that is another than before. */
bool tpu_trial_choose_size(job_record_t *job, struct tpu_job_record *record, time_t now);
