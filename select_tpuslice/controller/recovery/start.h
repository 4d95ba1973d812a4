/* An attempt from the allocation of its hosts until its slices are active. */
#pragma once

#include "select_tpuslice/controller/recovery/case.h"

/* From here on the job's prolog counts as failed, unless tpu_start_confirm is called. */
void tpu_start_distrust_prolog(job_record_t *job);
void tpu_start_confirm(struct tpu_case *self);

/* Tells a waiting user how long forming has taken. Returns as tpu_recovery_visit. */
int64_t tpu_start_visit(struct tpu_case *self);
