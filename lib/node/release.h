/* What a job can leave behind that stops the next one from using the chips. */
#pragma once

#include "lib/node/chips.h"

/*
 * TPU_CONFLICT, naming the process, while one of the chips' device files is open. It opens them
 * itself for an instant, so no job may be starting on them.
 */
enum tpu_status tpu_chips_check_free(const struct tpu_chips *chips, const char *device_root,
				     struct tpu_error *err);

/*
 * Removes libtpu's lock file, or whatever a user has put in its place, without following a link.
 * TPU_CONFLICT, and the file stays, while a process holds the lock.
 */
enum tpu_status tpu_lock_file_clear(const char *path, struct tpu_error *err);
