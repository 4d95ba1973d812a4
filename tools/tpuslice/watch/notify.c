/*
 * NotifyProgram. A child of the watcher reads the log from where the last one stopped, and runs the
 * program for each event. So no writer of events ever waits for it, and none is lost while it is
 * slow.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/fabric/program.h"
#include "lib/model/config/trust.h"
#include "lib/reconcile/event_files.h"
#include "tools/tpuslice/watch/watcher.h"

#define PLACE_NAME "notify.json"
#define VERSION 1
#define PLACE_BYTES 128
#define PROGRAM_MS 10000
#define MAX_OUTPUT_BYTES (1 << 20)
#define TOO_OLD_S 3600

struct progress {
	struct tpu_event_place place;
	bool is_failing; /* and the log says so */
};

static bool load_progress(const char *path, struct progress *progress)
{
	struct json_object *stored = NULL;
	bool is_sound;
	char *text;

	if (tpu_file_read(path, PLACE_BYTES, &text, NULL, NULL) == TPU_OK)
		tpu_json_parse(text, strlen(text), &stored, NULL);
	is_sound = tpu_json_int(stored, "v", 0) == VERSION;
	progress->place.inode = tpu_json_int(stored, "inode", 0);
	progress->place.offset = tpu_json_int(stored, "offset", 0);
	progress->is_failing = tpu_json_bool(stored, "failing");
	json_object_put(stored);
	free(text);
	return is_sound;
}

/* In place and at one length, so that it works on a full disk. */
static bool save_progress(int fd, const struct progress *progress)
{
	char text[PLACE_BYTES];
	int length = snprintf(text, sizeof(text),
			      "{\"v\":%d,\"inode\":%20" PRId64 ",\"offset\":%20" PRId64
			      ",\"failing\":%5s}\n",
			      VERSION, (int64_t)progress->place.inode, progress->place.offset,
			      progress->is_failing ? "true" : "false");

	return pwrite(fd, text, length, 0) == length && ftruncate(fd, length) == 0;
}

static enum tpu_status deliver(const char *program, const struct tpu_event *event,
			       struct tpu_error *err)
{
	struct json_object *object = tpu_event_json(event);
	char *input = tpu_format("%s\n", tpu_json_text(object));
	struct tpu_program_call call = { "NotifyProgram", (const char *[]){ program, NULL }, input,
					 .max_output_bytes = MAX_OUTPUT_BYTES,
					 .quote_errors = true };
	enum tpu_status status = tpu_trust_file(program, err);
	char *output = NULL;

	if (status == TPU_OK && event->time < time(NULL) - TOO_OLD_S)
		status = tpu_fail(err, TPU_TIMEOUT,
				  "NotifyProgram is over an hour behind, and skips events");
	if (status == TPU_OK)
		status = tpu_program_call(&call, tpu_now_ms() + PROGRAM_MS, &output, err);
	json_object_put(object);
	free(output);
	free(input);
	return status;
}

/* With a watcher of 0, it only sets the place if there is none. False if another child is at work.
 */
static bool notify(const struct tpu_site *site, const char *path, pid_t watcher)
{
	int fd = tpu_site_open_file(site, PLACE_NAME, 0);
	bool is_locked = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;
	struct tpu_event_reader reader;
	struct progress progress;
	struct tpu_event event;
	struct tpu_error err;

	tpu_event_reader_open(&reader, site->controller.state_directory, time(NULL), NULL);
	tpu_event_reader_seek(&reader, load_progress(path, &progress) ? &progress.place : NULL);
	progress.place = reader.place;
	while (is_locked && save_progress(fd, &progress) && watcher && getppid() == watcher &&
	       tpu_event_reader_next(&reader, &event)) {
		bool was_failing = progress.is_failing;

		progress.place = reader.place;
		if (!tpu_event_is_news(&event) || event.kind == TPU_EVENT_NOTIFY)
			continue;
		progress.is_failing = deliver(site->config->notify_program, &event, &err) != TPU_OK;
		if (progress.is_failing != was_failing)
			tpu_site_record(site, (struct tpu_event){ .kind = TPU_EVENT_NOTIFY }, "%s",
					was_failing ? "NotifyProgram works again" : err.text);
	}
	tpu_event_reader_close(&reader);
	if (fd >= 0)
		close(fd);
	return is_locked;
}

static bool log_has_changed(struct tpu_watcher *watcher)
{
	char *path = tpu_format("%s/" TPU_EVENT_LOG, watcher->site.controller.state_directory);
	struct stat known = watcher->notified_log;

	if (stat(path, &watcher->notified_log) != 0)
		watcher->notified_log = (struct stat){ 0 };
	free(path);
	return known.st_ino != watcher->notified_log.st_ino ||
	       known.st_size != watcher->notified_log.st_size;
}

void tpu_watch_notify(struct tpu_watcher *watcher)
{
	const struct tpu_site *site = &watcher->site;
	bool is_wanted = site->config->notify_program;
	pid_t self = getpid();
	int status = 0;
	char *path;

	if (watcher->report_only || watcher->once ||
	    (watcher->notifier && waitpid(watcher->notifier, &status, WNOHANG) == 0))
		return;
	watcher->notifier = 0;
	if (!log_has_changed(watcher) && status == 0 && is_wanted == watcher->notifies)
		return;
	path = tpu_format("%s/" PLACE_NAME, site->controller.state_directory);
	if (!is_wanted) {
		unlink(path);
	} else {
		if (!watcher->notifies)
			notify(site, path, 0);
		watcher->notifier = fork();
		if (watcher->notifier == 0) {
			signal(SIGTERM, SIG_DFL);
			signal(SIGINT, SIG_DFL);
			_exit(notify(site, path, self) ? EXIT_SUCCESS : EXIT_FAILURE);
		}
		watcher->notifier = watcher->notifier > 0 ? watcher->notifier : 0;
	}
	watcher->notifies = is_wanted;
	free(path);
}
