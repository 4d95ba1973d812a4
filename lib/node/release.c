#include "lib/node/release.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/node/leftovers.h"

#define PROBE_FLAGS (O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

enum use {
	UNUSED,
	IN_USE,
	UNKNOWN,
};

/* Asking the kernel is far cheaper than a search of /proc, and sees a process that is exiting. */
static enum use probe(const char *path, const struct stat *file, bool vfio)
{
	enum use use = UNKNOWN;
	int fd;

	if (!vfio && !S_ISREG(file->st_mode))
		return UNKNOWN;
	fd = open(path, O_RDONLY | PROBE_FLAGS);
	if (fd < 0)
		return errno == EBUSY ? IN_USE : UNKNOWN;
	/*
	 * A VFIO group can be opened only once. For the plain files of a synthetic host, a write
	 * lease tells the same; SIGURG is ignored, where SIGIO would end this process.
	 */
	if (S_ISCHR(file->st_mode) ||
	    (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0))
		use = UNUSED;
	close(fd);
	return use;
}

/* A container has device files of its own, so a device is known by its number. */
static bool same_file(const struct stat *a, const struct stat *b)
{
	if (S_ISCHR(a->st_mode) && S_ISCHR(b->st_mode))
		return a->st_rdev == b->st_rdev;
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool has_open(pid_t pid, const char *name, const struct stat *file)
{
	const struct dirent *entry;
	char path[PATH_MAX];
	bool found = false;
	DIR *descriptors;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	descriptors = opendir(path);
	while (descriptors && !found && (entry = readdir(descriptors))) {
		ssize_t length =
			readlinkat(dirfd(descriptors), entry->d_name, path, sizeof(path) - 1);
		struct stat opened;

		/* By name first: a stat of every open file could hang on a dead file server. */
		path[length < 0 ? 0 : length] = '\0';
		found = strcmp(basename(path), name) == 0 &&
			fstatat(dirfd(descriptors), entry->d_name, &opened, 0) == 0 &&
			same_file(&opened, file);
	}
	if (descriptors)
		closedir(descriptors);
	return found;
}

/* 0 if there is none. */
static pid_t find_holder(const char *path, const struct stat *file)
{
	DIR *processes = opendir("/proc");
	const struct dirent *entry;
	pid_t holder = 0;

	while (processes && !holder && (entry = readdir(processes))) {
		uint64_t pid;

		if (tpu_parse_number(entry->d_name, INT_MAX, &pid) &&
		    has_open((pid_t)pid, basename(path), file))
			holder = (pid_t)pid;
	}
	if (processes)
		closedir(processes);
	return holder;
}

static enum tpu_status blame(pid_t holder, const char *path, struct tpu_error *err)
{
	char comm_path[sizeof("/proc/2147483647/comm") + 1];
	struct stat process;
	char *name = NULL;

	snprintf(comm_path, sizeof(comm_path), "/proc/%d/comm", holder);
	if (stat(comm_path, &process) || tpu_file_read(comm_path, NAME_MAX, &name, NULL, NULL))
		return tpu_fail(err, TPU_CONFLICT, "%s is held by a process that cannot be seen",
				path);
	tpu_error_set(err, TPU_CONFLICT, "process %d (%s, uid %u) holds %s", holder, tpu_trim(name),
		      process.st_uid, path);
	free(name);
	return TPU_CONFLICT;
}

enum tpu_status tpu_chips_check_free(const struct tpu_chips *chips, const char *device_root,
				     struct tpu_error *err)
{
	for (uint32_t i = 0; i < chips->n_functions; i++) {
		char path[PATH_MAX];
		struct stat file;
		enum use use;
		pid_t holder;

		snprintf(path, sizeof(path), "%s/%s", device_root, chips->functions[i].file);
		if (stat(path, &file))
			return tpu_fail(err, TPU_HARDWARE, "%s: %s", path, strerror(errno));
		use = probe(path, &file, chips->generation->vfio);
		holder = use == UNUSED ? 0 : find_holder(path, &file);
		if (holder || use == IN_USE)
			return blame(holder, path, err);
	}
	return TPU_OK;
}

static enum tpu_status removal(int result, const char *path, struct tpu_error *err)
{
	if (result && errno != ENOENT)
		return tpu_fail(err, TPU_IO, "cannot remove %s: %s", path, strerror(errno));
	return TPU_OK;
}

enum tpu_status tpu_lock_file_clear(const char *path, struct tpu_error *err)
{
	enum tpu_status status;
	struct stat file;
	bool held;
	int fd;

	if (lstat(path, &file))
		return removal(-1, path, err);
	if (S_ISDIR(file.st_mode))
		return tpu_leftover_move_aside(path, err);
	if (!S_ISREG(file.st_mode))
		return removal(unlink(path), path, err);
	fd = open(path, O_RDWR | O_NOFOLLOW | PROBE_FLAGS);
	/* Removed under the lock, so that nobody can have taken it in between. */
	held = fd < 0 ? errno == EWOULDBLOCK
		      : lockf(fd, F_TLOCK, 0) || flock(fd, LOCK_EX | LOCK_NB);
	status = held ? TPU_CONFLICT : removal(unlink(path), path, err);
	if (fd >= 0)
		close(fd);
	return held ? blame(find_holder(path, &file), path, err) : status;
}
