#include "lib/node/leftovers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Another job's epilog may have been there first. */
static enum tpu_status outcome(bool failed, const char *path, struct tpu_error *err)
{
	if (failed && errno != ENOENT)
		return tpu_fail(err, TPU_IO, "cannot put away %s: %s", path, strerror(errno));
	return TPU_OK;
}

static bool holds_data(const struct stat *status)
{
	return S_ISDIR(status->st_mode) || S_ISREG(status->st_mode);
}

static int close_to_others(int directory, const char *name, const struct stat *status)
{
	return fchmodat(directory, name, status->st_mode & S_IRWXU, AT_SYMLINK_NOFOLLOW);
}

enum tpu_status tpu_leftover_move_aside(const char *path, struct tpu_error *err)
{
	char aside[PATH_MAX];
	struct stat status;
	int fd;

	snprintf(aside, sizeof(aside), "%s.XXXXXX", path);
	if (lstat(path, &status) || close_to_others(AT_FDCWD, path, &status))
		return outcome(true, path, err);
	if (S_ISDIR(status.st_mode))
		return outcome(!mkdtemp(aside) || rename(path, aside), path, err);
	fd = mkstemp(aside);
	return outcome(fd < 0 || close(fd) || rename(path, aside), path, err);
}

static enum tpu_status close_entries(const char *path, struct tpu_error *err)
{
	DIR *directory = opendir(path);
	enum tpu_status status = outcome(!directory && errno != ENOTDIR, path, err);
	const struct dirent *entry;

	while (directory && !status && (entry = readdir(directory))) {
		int fd = dirfd(directory);
		struct stat found;

		/* A second name may be a link that a user has made to some other file. */
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    !fstatat(fd, entry->d_name, &found, AT_SYMLINK_NOFOLLOW) &&
		    holds_data(&found) && (S_ISDIR(found.st_mode) || found.st_nlink == 1) &&
		    (found.st_mode & (S_IRWXG | S_IRWXO)))
			status = outcome(close_to_others(fd, entry->d_name, &found), path, err);
	}
	if (directory)
		closedir(directory);
	return status;
}

/* A job of root's leaves a directory in which no other user's runtime could log. */
static enum tpu_status share_directory(const char *path, const struct stat *status,
				       struct tpu_error *err)
{
	if (close_entries(path, err))
		return TPU_IO;
	/* A read-only one costs only the logs, which is no reason to drain. */
	if (S_ISDIR(status->st_mode) && !(status->st_mode & (S_IWGRP | S_IWOTH)))
		chmod(path, S_ISVTX | ACCESSPERMS);
	return TPU_OK;
}

enum tpu_status tpu_leftover_hide_logs(const char *path, struct tpu_error *err)
{
	struct stat status;

	if (lstat(path, &status))
		return outcome(true, path, err);
	if (status.st_uid == 0)
		return share_directory(path, &status, err);
	if (!holds_data(&status))
		return outcome(unlink(path), path, err);
	return rmdir(path) ? tpu_leftover_move_aside(path, err) : TPU_OK;
}
