/*
 * The files that a head keeps at a path of the user's choosing: the membership, and the environment
 * of Pathways. Each names its writer. Whatever else is at the path gives TPU_CONFLICT, and stays.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/model/record/tether.h"

/* The first line. A comment with the tether follows, and then a line for each variable. */
#define TPU_ENV_FILE_TITLE "# tpuslice pathways, version 1\n"

/* Frees path, which may be NULL, of what an ended head left. TPU_NOT_NOW if its head still runs. */
enum tpu_status tpu_own_file_claim(const char *path, struct tpu_tether self, struct tpu_error *err);

/* Creates the file, or replaces the one that self wrote. It honours the umask. */
enum tpu_status tpu_own_file_write(const char *path, const char *contents, struct tpu_tether self,
				   struct tpu_error *err);

void tpu_own_file_remove(const char *path, struct tpu_tether self);
