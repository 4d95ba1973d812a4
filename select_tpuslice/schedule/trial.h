/* Asks placement what a job could have, in a shape that Slurm does not know it by. */
#pragma once

#include "select_tpuslice/attempt/case.h"

/* For a pending job, which may preempt as the site allows. TPU_FOREVER if never. */
time_t tpu_trial_start(const struct tpu_case *self, struct tpu_target target);

/*
 * For a running job: nodes that are free or its own, and that backfill plans for nobody. NULL if
 * there are too few; the caller frees them.
 */
bitstr_t *tpu_trial_move(const struct tpu_case *self, struct tpu_target target);
