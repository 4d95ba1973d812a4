/* Slurm's partitions. */
#pragma once

#include "lib/base/text.h"

/* Appends the host list of the partitions in names, which are separated by commas. */
enum tpu_status tpu_partitions_hosts(const char *names, struct tpu_text *hosts,
				     struct tpu_error *err);
