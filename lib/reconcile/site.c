#include "lib/reconcile/site.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/timestamp.h"

#define LOG_NAME "events.log"
#define LOG_MAX_BYTES (8 << 20)

enum tpu_status tpu_site_open(struct tpu_site *site, const char *actor, struct tpu_error *err)
{
	enum tpu_status status;

	*site = (struct tpu_site){ .actor = actor };
	status = tpu_controller_load(&site->controller, err);
	if (status == TPU_OK)
		status = tpu_controller_config(&site->controller, &site->config, err);
	if (status == TPU_OK) {
		tpu_fabric_create(site->config, site->controller.state_directory, &site->fabric);
		status = TPU_OK;
	}
	return status;
}

void tpu_site_close(struct tpu_site *site)
{
	tpu_fabric_destroy(site->fabric);
	tpu_config_destroy(site->config);
	tpu_controller_clear(&site->controller);
	*site = (struct tpu_site){ 0 };
}

int tpu_site_open_file(const struct tpu_site *site, const char *name, int flags)
{
	const char *directory = site->controller.state_directory;
	char *path = directory ? tpu_format("%s/%s", directory, name) : NULL;
	int fd;

	if (!path)
		return -1;
	flags |= O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
	fd = open(path, flags | O_CREAT | O_EXCL, 0600);
	if (fd >= 0 && geteuid() == 0 && fchown(fd, site->controller.slurm_user, -1) != 0) {
		close(fd);
		fd = -1;
	} else if (fd < 0 && errno == EEXIST) {
		fd = open(path, flags);
	}
	free(path);
	return fd;
}

/* Of several writers, only the one that holds the lock and still sees the full file renames it. */
static void rotate_if_full(const struct tpu_site *site, int fd)
{
	struct stat status;
	int directory;

	if (fstat(fd, &status) != 0 || status.st_size < LOG_MAX_BYTES ||
	    flock(fd, LOCK_EX | LOCK_NB) != 0)
		return;
	directory = open(site->controller.state_directory, O_DIRECTORY | O_CLOEXEC);
	if (directory < 0)
		return;
	if (fstatat(directory, LOG_NAME, &status, 0) == 0 && status.st_size >= LOG_MAX_BYTES)
		renameat(directory, LOG_NAME, directory, LOG_NAME ".1");
	close(directory);
}

void tpu_site_log(const struct tpu_site *site, uint32_t job_id, const char *format, ...)
{
	int fd = tpu_site_open_file(site, LOG_NAME, O_APPEND);
	char event[2 * TPU_ERROR_MAX] = "";
	va_list arguments;

	if (job_id)
		snprintf(event, sizeof(event), "job %u: ", job_id);
	va_start(arguments, format);
	vsnprintf(event + strlen(event), sizeof(event) - strlen(event), format, arguments);
	va_end(arguments);
	tpu_make_printable(event);
	if (site->echo)
		fprintf(site->echo, "%s\n", event);
	if (fd < 0)
		return;
	dprintf(fd, "%s %s: %s\n", tpu_timestamp_format(time(NULL)).text, site->actor, event);
	rotate_if_full(site, fd);
	close(fd);
}
