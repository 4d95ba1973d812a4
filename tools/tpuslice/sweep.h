/* tpuslice history, for a whole job array. */
#pragma once

#include <stdbool.h>

/* False, with nothing printed, unless operand is the id of an array of TPU jobs. */
bool tpu_sweep_print(const char *operand, bool as_json, int *exit_status);
