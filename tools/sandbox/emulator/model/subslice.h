/* Slices inside a cube: one partition of its tree, activated under an owner's tag. */
#pragma once

#include "tools/sandbox/emulator/model/world.h"

/* False, with the reason, if a sub-slice or a multi-MIG holds any host of the partition. */
bool partition_is_free(const struct partition *partition, struct refusal *refusal);

/* Both begin a change that ends by a timer, and succeed if it has been begun before. */
bool subslice_activate(struct partition *partition, const char *owner, struct refusal *refusal);
bool subslice_deactivate(struct partition *partition, const char *owner, struct refusal *refusal);
