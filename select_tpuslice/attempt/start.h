/* An attempt from the allocation of its hosts until its slices are active. */
#pragma once

#include "select_tpuslice/attempt/case.h"

/* Lets the job start. */
void tpu_start_confirm(struct tpu_case *self);

/* Runs a killed prolog again, and tells a waiting user how long it has been. Returns as
 * tpu_recovery_visit. */
int64_t tpu_start_visit(struct tpu_case *self);
