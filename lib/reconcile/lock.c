#include "lib/reconcile/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"

/* A tag is one byte, at its hash, of an empty file: nothing to clean up, and no need of space. */
#define LOCK_NAME "slices.lock"
#define RETRY_MS 20

static enum tpu_status lock_tag(int fd, const char *tag, int64_t deadline_ms, struct tpu_error *err)
{
	struct flock range = {
		.l_type = F_WRLCK,
		.l_whence = SEEK_SET,
		.l_start = (off_t)(tpu_hash(tag) >> 2),
		.l_len = 1,
	};

	while (fcntl(fd, F_OFD_SETLK, &range) != 0) {
		if (errno != EAGAIN && errno != EACCES && errno != EINTR)
			return tpu_fail(err, TPU_IO, "cannot lock %s: %s", tag, strerror(errno));
		if (tpu_now_ms() >= deadline_ms)
			return tpu_fail(err, TPU_NOT_NOW, "another process is at work on %s", tag);
		tpu_sleep_ms(RETRY_MS);
	}
	return TPU_OK;
}

enum tpu_status tpu_slices_lock(const struct tpu_site *site, const struct tpu_slice *slices,
				size_t n_slices, int64_t deadline_ms, int *fd,
				struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;

	*fd = tpu_site_open_file(site, LOCK_NAME, 0);
	if (*fd < 0)
		return tpu_fail(err, TPU_IO, "cannot open %s/" LOCK_NAME ": %s",
				site->controller.state_directory, strerror(errno));
	for (size_t i = 0; status == TPU_OK && i < n_slices; i++)
		status = lock_tag(*fd, slices[i].owner, deadline_ms, err);
	if (status != TPU_OK) {
		close(*fd);
		*fd = -1;
	}
	return status;
}

enum tpu_status tpu_name_lock(const struct tpu_site *site, const char *name, int64_t deadline_ms,
			      int *fd, struct tpu_error *err)
{
	struct tpu_slice named = { 0 };

	tpu_copy(named.owner, sizeof(named.owner), name);
	return tpu_slices_lock(site, &named, 1, deadline_ms, fd, err);
}
