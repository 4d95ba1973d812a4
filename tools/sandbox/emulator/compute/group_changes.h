/* The two ways to change a cube's instance group: configure partitions, and attach or detach. */
#pragma once

#include "tools/sandbox/emulator/compute/operations.h"

extern const struct mutation group_configure, group_patch;

/* The owner for whom an unfinished operation is to activate the partition, or NULL. */
const char *partition_claimant(const struct partition *partition);
