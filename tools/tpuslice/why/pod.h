/* tpuslice why, with no job. */
#pragma once

#include <stdbool.h>

/* Returns the exit status. */
int tpu_why_pod(bool as_json);
