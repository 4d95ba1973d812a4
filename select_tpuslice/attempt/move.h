/*
 * Moves a running job to hosts that suit it better: its full request under --tpu-regrow, or healthy
 * cubes under --tpu-health=healthy. It is not disturbed until they are free and held for it.
 */
#pragma once

#include "select_tpuslice/attempt/case.h"

/* Returns as tpu_recovery_visit. */
int64_t tpu_move_visit(struct tpu_case *self);
