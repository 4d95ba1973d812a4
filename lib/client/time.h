/* Times as users write them for Slurm's own commands. */
#pragma once

#include <stdbool.h>
#include <time.h>

#include "lib/base/error.h"

/* "now+1hour", "03:00" or "2027-01-31T03:00". With past, a time of day is the last one, as for
 * sacct. */
enum tpu_status tpu_time_parse(const char *text, bool past, time_t *when, struct tpu_error *err);
