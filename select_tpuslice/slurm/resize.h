/* Keeps a pending job's node, task and CPU counts in step with its shape. Needs the job write lock.
 */
#pragma once

#include "lib/model/record/job.h"
#include "select_tpuslice/slurm/slurm.h"

/* With --ntasks-per-node or a range of shapes, the task count follows from the job's hosts. */
void tpu_job_fit_tasks(job_record_t *job, uint32_t n_hosts, bool has_range);

/* Sizes the job for record's target, keeping its tasks per host, and updates its TRES. */
void tpu_job_resize(job_record_t *job, const struct tpu_job_record *record);

/* As --ntasks-per-node gave it; 0 if it did not. */
uint32_t tpu_job_tasks_per_host(const job_record_t *job);
