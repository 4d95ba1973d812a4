/* All that the watcher writes: its log, its heartbeat and the fault history. None is vital. */
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "tools/tpuslice/watch/watcher.h"

#define PAST_FAULTS_NAME "faults.json"
#define PAST_FAULTS_MAX_BYTES (64 << 20)

struct path {
	char text[PATH_MAX];
};

void tpu_watch_log(const struct tpu_watcher *watcher, const char *format, ...)
{
	char line[2 * TPU_ERROR_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	tpu_make_printable(line);
	if (watcher->report_only)
		tpu_site_echo(&watcher->site, (struct tpu_event){ .detail = line });
	else
		tpu_site_log(&watcher->site, 0, "%s", line);
}

void tpu_watch_note(struct tpu_watcher *watcher, enum tpu_trouble trouble,
		    const struct tpu_error *err)
{
	struct tpu_error *known = &watcher->beat.troubles[trouble];

	if (err && known->code == TPU_OK)
		tpu_watch_log(watcher, "%s trouble: %s", tpu_trouble_names[trouble], err->text);
	else if (!err && known->code != TPU_OK)
		tpu_watch_log(watcher, "%s trouble is over", tpu_trouble_names[trouble]);
	if (err)
		*known = *err;
	else
		known->code = TPU_OK;
}

static struct path past_faults_path(const struct tpu_watcher *watcher)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s/" PAST_FAULTS_NAME,
		 watcher->site.controller.state_directory);
	return path;
}

void tpu_watch_load_past_faults(struct tpu_watcher *watcher)
{
	struct path path = past_faults_path(watcher);
	struct tpu_error err;
	char *text;
	enum tpu_status status = tpu_file_read(path.text, PAST_FAULTS_MAX_BYTES, &text, NULL, &err);

	if (status == TPU_OK && tpu_past_faults_parse(text, &watcher->site.config->inventory,
						      watcher->tables.past_faults, &err) != TPU_OK)
		status = tpu_error_prefix(&err, "%s", path.text);
	free(text);
	/* Written anew, it gets today's owner and mode. */
	watcher->past_faults_unsaved |= status == TPU_OK;
	if (status != TPU_OK && status != TPU_NOT_FOUND)
		tpu_watch_log(watcher, "%s; earlier faults are forgotten", err.text);
}

static enum tpu_status save_past_faults(struct tpu_watcher *watcher, struct tpu_error *err)
{
	char *text = tpu_past_faults_format(watcher->tables.past_faults,
					    &watcher->site.config->inventory, time(NULL));
	enum tpu_status status =
		tpu_file_replace_private(past_faults_path(watcher).text, text, err);

	free(text);
	watcher->past_faults_unsaved = status != TPU_OK;
	return status;
}

static enum tpu_status save_heartbeat(struct tpu_watcher *watcher, struct tpu_error *err)
{
	struct tpu_heartbeat *beat = &watcher->beat;
	int64_t now_ms = tpu_now_ms();

	beat->time = time(NULL);
	beat->stalest_s = 0;
	for (uint32_t cube = 0; cube < watcher->site.config->inventory.n_cubes; cube++) {
		int64_t answered_ms = watcher->tables.turns[cube].answered_ms;
		time_t age_s =
			answered_ms ? (now_ms - answered_ms) / 1000 : beat->time - beat->start_time;

		beat->stalest_s = MAX(beat->stalest_s, age_s);
	}
	return tpu_heartbeat_save(watcher->site.controller.state_directory, beat, err);
}

void tpu_watch_save(struct tpu_watcher *watcher)
{
	bool is_due = tpu_now_ms() >= watcher->beat_due_ms;
	bool disk_works = watcher->beat.troubles[TPU_TROUBLE_DISK].code == TPU_OK;
	enum tpu_status status = TPU_OK;
	struct tpu_error err;

	if (watcher->report_only || !(is_due || (watcher->past_faults_unsaved && disk_works)))
		return;
	watcher->beat_due_ms = tpu_now_ms() + TPU_HEARTBEAT_INTERVAL_S * 1000;
	if (watcher->past_faults_unsaved)
		status = save_past_faults(watcher, &err);
	/* A single round must not pass for a watcher that is alive. */
	if (!watcher->once && save_heartbeat(watcher, &err) != TPU_OK)
		status = TPU_IO;
	tpu_watch_note(watcher, TPU_TROUBLE_DISK, status == TPU_OK ? NULL : &err);
}
