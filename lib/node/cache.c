#include "lib/node/cache.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"

/* Above the cache itself, a directory or a link that root has made is as good as the user's. */
static enum tpu_status make_private(const char *path, bool is_cache, struct tpu_error *err)
{
	struct stat found;

	if (lstat(path, &found) &&
	    ((mkdir(path, S_IRWXU) && errno != EEXIST) || lstat(path, &found)))
		return tpu_fail(err, TPU_IO, "cannot make %s: %s", path, strerror(errno));
	if (found.st_uid != geteuid() && (is_cache || found.st_uid != 0))
		return tpu_fail(err, TPU_CONFLICT, "%s belongs to another user", path);
	if (is_cache && (!S_ISDIR(found.st_mode) || (found.st_mode & (S_IWGRP | S_IWOTH))))
		return tpu_fail(err, TPU_CONFLICT, "%s is not a directory that only you can write",
				path);
	/* It shows the user's programs, and JAX leaves its files to the umask. */
	if (is_cache && (found.st_mode & (S_IRWXG | S_IRWXO)) &&
	    chmod(path, found.st_mode & (S_ISGID | S_IRWXU)))
		return tpu_fail(err, TPU_IO, "cannot close %s to others: %s", path,
				strerror(errno));
	return TPU_OK;
}

static enum tpu_status make_from(char *path, size_t offset, struct tpu_error *err)
{
	for (char *slash = path + offset; (slash = strchr(slash, '/')); slash++) {
		enum tpu_status status;

		*slash = '\0';
		status = make_private(path, false, err);
		*slash = '/';
		if (status)
			return status;
	}
	return make_private(path, true, err);
}

enum tpu_status tpu_cache_directory(const char *setting, const char *user, char **directory,
				    struct tpu_error *err)
{
	const char *mark = strstr(setting, "%u");
	size_t length = strlen(setting);
	enum tpu_status status = TPU_OK;
	char *pattern;
	char *path;

	/* With a slash at its end, a link would be followed. */
	while (length && setting[length - 1] == '/')
		length--;
	pattern = tpu_format("%.*s%s", (int)length, setting, mark ? "" : "/%u");
	path = tpu_replace(pattern, "%u", user);
	free(pattern);
	if (*path == '/')
		status = make_from(path, mark ? (size_t)(mark - setting) : length + 1, err);
	if (status)
		free(path);
	else
		*directory = path;
	return status;
}
