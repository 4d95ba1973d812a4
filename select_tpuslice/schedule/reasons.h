/*
 * Keeps a short reason in each pending TPU job's SystemComment. It runs from the keeper thread,
 * because Slurm never asks the select plugin about a job that it has too few nodes for.
 */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

/* Says that some TPU job may be pending. Needs no lock. */
void tpu_reasons_wanted(void);

/* Under the job and node write locks. Returns when to come back, or TPU_NO_VISIT. */
int64_t tpu_reasons_update(void);

void tpu_reason_clear(job_record_t *job);
