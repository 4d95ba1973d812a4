#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"

/* Reads to the end instead of trusting the size, which sysfs and /proc do not report. */
static enum tpu_status read_all(int fd, const char *path, size_t max_bytes, struct tpu_text *text,
				struct tpu_error *err)
{
	struct stat status;
	char chunk[16384];
	ssize_t n_read;

	if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
		return tpu_fail(err, TPU_IO, "cannot read %s: not a regular file", path);
	while ((n_read = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)))) > 0) {
		if (text->length + (size_t)n_read > max_bytes)
			return tpu_fail(err, TPU_BAD_INPUT, "%s is over the limit of %zu bytes",
					path, max_bytes);
		tpu_text_append(text, chunk, (size_t)n_read);
	}
	if (n_read < 0)
		return tpu_fail(err, TPU_IO, "cannot read %s: %s", path, strerror(errno));
	return TPU_OK;
}

enum tpu_status tpu_file_read(const char *path, size_t max_bytes, char **contents, size_t *length,
			      struct tpu_error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct tpu_text text = { 0 };
	enum tpu_status status;

	*contents = NULL;
	if (fd < 0)
		return tpu_fail(err, errno == ENOENT ? TPU_NOT_FOUND : TPU_IO, "cannot read %s: %s",
				path, strerror(errno));
	status = read_all(fd, path, max_bytes, &text, err);
	close(fd);
	if (status != TPU_OK) {
		tpu_text_clear(&text);
		return status;
	}
	if (length)
		*length = text.length;
	*contents = tpu_text_take(&text);
	return TPU_OK;
}

static bool write_all(int fd, const char *contents)
{
	for (size_t left = strlen(contents); left;) {
		ssize_t n_written = TEMP_FAILURE_RETRY(write(fd, contents, left));

		if (n_written < 0)
			return false;
		contents += n_written;
		left -= (size_t)n_written;
	}
	return true;
}

/* Only root can give a file away, and others can set only a group of their own. */
static bool set_owner(int fd, uid_t user, gid_t group)
{
	return fchown(fd, user, group) == 0 || fchown(fd, (uid_t)-1, group) == 0;
}

/* before is NULL to leave the file to this user. */
static enum tpu_status replace(const char *path, const char *contents, mode_t mode,
			       const struct stat *before, struct tpu_error *err)
{
	char *temporary = tpu_format("%s.XXXXXX", path);
	enum tpu_status status = TPU_OK;
	int fd;

	fd = mkostemp(temporary, O_CLOEXEC);
	if (fd >= 0 && before)
		set_owner(fd, before->st_uid, before->st_gid);
	if (fd < 0 || fchmod(fd, mode) != 0 || !write_all(fd, contents) || fsync(fd) != 0 ||
	    rename(temporary, path) != 0) {
		status = tpu_fail(err, TPU_IO, "cannot write %s: %s", path, strerror(errno));
		if (fd >= 0)
			unlink(temporary);
	}
	if (fd >= 0)
		close(fd);
	free(temporary);
	return status;
}

enum tpu_status tpu_file_replace(const char *path, const char *contents, mode_t mode,
				 struct tpu_error *err)
{
	return replace(path, contents, mode, NULL, err);
}

enum tpu_status tpu_file_replace_private(const char *path, const char *contents,
					 struct tpu_error *err)
{
	char *directory = tpu_path_beside(path, ".");
	struct stat owner;
	bool is_known = stat(directory, &owner) == 0;

	free(directory);
	return replace(path, contents, 0600, is_known ? &owner : NULL, err);
}

enum tpu_status tpu_file_update(const char *path, const char *contents, mode_t mode,
				struct tpu_error *err)
{
	char target[PATH_MAX];
	struct stat before;

	if (lstat(path, &before) != 0)
		return replace(path, contents, mode, NULL, err);
	if (!realpath(path, target) || stat(target, &before) != 0 || !S_ISREG(before.st_mode))
		return tpu_fail(err, TPU_IO, "cannot write %s: not a regular file", path);
	return replace(target, contents, before.st_mode & ACCESSPERMS, &before, err);
}

bool tpu_file_is_foreign(const char *path, const char *mark)
{
	struct stat status;
	char start[256];
	ssize_t n_read;
	int fd;

	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size)
		return false;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return true;
	n_read = read(fd, start, sizeof(start));
	close(fd);
	return n_read < 0 || !memmem(start, (size_t)n_read, mark, strlen(mark));
}

mode_t tpu_mode_under_umask(mode_t mode)
{
	mode_t mask = umask(0);

	umask(mask);
	return mode & ~mask;
}

enum tpu_status tpu_directory_make(const char *path, mode_t mode, struct tpu_error *err)
{
	if (mkdir(path, mode) != 0 && errno != EEXIST)
		return tpu_fail(err, TPU_IO, "cannot make %s: %s", path, strerror(errno));
	return TPU_OK;
}

char *tpu_path_beside(const char *file, const char *path)
{
	const char *slash = *path == '/' ? NULL : strrchr(file, '/');

	return tpu_format("%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, path);
}
