/* One process at a time works on an owner tag. The kernel frees the locks of one that is killed. */
#pragma once

#include "lib/reconcile/site.h"

/*
 * Locks every slice's tag; closing *fd unlocks them. TPU_NOT_NOW if another process still holds one
 * at the deadline. *fd is -1 after an error.
 */
enum tpu_status tpu_slices_lock(const struct tpu_site *site, const struct tpu_slice *slices,
				size_t n_slices, int64_t deadline_ms, int *fd,
				struct tpu_error *err);

/* Likewise, for anything else that has a name. */
enum tpu_status tpu_name_lock(const struct tpu_site *site, const char *name, int64_t deadline_ms,
			      int *fd, struct tpu_error *err);
