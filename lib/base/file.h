/* Whole-file reads with a size limit, and writes that a crash or a full disk cannot tear. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/base/error.h"

/*
 * Reads a regular file, never waiting on a pipe or device. The caller frees *contents, which is
 * terminated. length may be NULL. A missing file gives TPU_NOT_FOUND.
 */
enum tpu_status tpu_file_read(const char *path, size_t max_bytes, char **contents, size_t *length,
			      struct tpu_error *err);

/* Writes a temporary file beside path, syncs it and renames it. On failure path is untouched. */
enum tpu_status tpu_file_replace(const char *path, const char *contents, mode_t mode,
				 struct tpu_error *err);

/* Likewise, for the owner of its directory alone, even if root writes it. */
enum tpu_status tpu_file_replace_private(const char *path, const char *contents,
					 struct tpu_error *err);

/*
 * Likewise for a path that a user named: it follows a link, keeps the owner and the mode of a file
 * that exists, and refuses a device or the like. mode is for a new file.
 */
enum tpu_status tpu_file_update(const char *path, const char *contents, mode_t mode,
				struct tpu_error *err);

/* Whether path is a regular file with contents, whose first 256 bytes lack mark. */
bool tpu_file_is_foreign(const char *path, const char *mark);

/* The mode that open would give a new file. Only for a program with one thread. */
mode_t tpu_mode_under_umask(mode_t mode);

/* Makes one directory; one that already exists is fine. */
enum tpu_status tpu_directory_make(const char *path, mode_t mode, struct tpu_error *err);

/* path, which if relative starts from the directory of file. The caller frees it. */
char *tpu_path_beside(const char *file, const char *path);
