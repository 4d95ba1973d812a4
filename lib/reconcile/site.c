#include "lib/reconcile/site.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/reconcile/event_files.h"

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

void tpu_site_echo(const struct tpu_site *site, struct tpu_event event)
{
	struct json_object *object;

	if (!site->echo || !tpu_event_is_news(&event))
		return;
	event.time = event.time ? event.time : time(NULL);
	event.actor = site->actor;
	object = site->echo_json ? tpu_event_json(&event) : NULL;
	if (object)
		fprintf(site->echo, "%s\n", tpu_json_text(object));
	else if (event.job)
		fprintf(site->echo, "job %u: %s\n", event.job, event.detail);
	else
		fprintf(site->echo, "%s\n", event.detail);
	fflush(site->echo);
	json_object_put(object);
}

static bool record(const struct tpu_site *site, struct tpu_event event, char *detail)
{
	const struct tpu_job *job =
		site->jobs && !event.user ? tpu_jobs_find(site->jobs, event.job) : NULL;
	int fd = tpu_site_open_file(site, TPU_EVENT_LOG, O_APPEND);
	bool is_written;
	char *line;

	tpu_make_printable(detail);
	event.time = time(NULL);
	event.actor = site->actor;
	event.detail = detail;
	event.by = event.by ? event.by : site->by;
	if (job) {
		event.user = tpu_user_name(job->user);
		event.account = job->account;
	}
	if (job && !event.hosts && event.kind != TPU_EVENT_NOTE)
		event.hosts = job->hosts;
	line = tpu_event_format(&event);
	is_written = fd >= 0 && tpu_event_files_append(site->controller.state_directory, fd, line);
	tpu_site_echo(site, event);
	if (fd >= 0)
		close(fd);
	free(line);
	free(detail);
	return is_written;
}

bool tpu_site_record(const struct tpu_site *site, struct tpu_event event, const char *format, ...)
{
	va_list arguments;
	bool is_written;

	va_start(arguments, format);
	is_written = record(site, event, tpu_vformat(format, arguments));
	va_end(arguments);
	return is_written;
}

void tpu_site_log(const struct tpu_site *site, uint32_t job_id, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	record(site, (struct tpu_event){ .job = job_id }, tpu_vformat(format, arguments));
	va_end(arguments);
}
