/* Runs one step of recovery on a job: facts in, actions out. Needs the job and node write locks. */
#pragma once

#include "lib/model/record/job.h"
#include "lib/policy/recovery/step.h"
#include "select_tpuslice/slurm/slurm.h"

/* False if the job has no record that can be read. Otherwise the caller clears the record. */
bool tpu_attempt_open(const job_record_t *job, struct tpu_job_record *record);

/* Stores the record, which has an attempt, unless the event is refused. Returns whether it was not.
 */
bool tpu_attempt_execute(job_record_t *job, struct tpu_job_record *record,
			 const struct tpu_event *event);

/* Stores the record, and tells all who keep something derived from it. */
void tpu_attempt_store(job_record_t *job, const struct tpu_job_record *record);

/* Keeps hosts for a job that has never started, and puts it first until it does. job may be NULL.
 */
void tpu_attempt_hand_over(job_record_t *job, const struct tpu_claim *claim);
