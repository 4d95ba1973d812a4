/* tpuslice history, for a whole job array. */
#pragma once

#include <stdbool.h>

struct json_object;

/* Both return false, and do nothing, unless the operand is the id of a TPU job array. */
bool tpu_sweep_print(const char *operand);
bool tpu_sweep_describe(const char *operand, struct json_object *report);
