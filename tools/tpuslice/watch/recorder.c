#include "tools/tpuslice/watch/recorder.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/timestamp.h"
#include "lib/reconcile/event_files.h"
#include "tools/tpuslice/report/report.h"

#define INTERVAL_MS 400
/* A pass is followed by a rest this many times as long, so that the probes keep their pace. */
#define REST_FACTOR 20
/* With no look at Slurm for this long, nothing is known of the time between. */
#define GAP_S 60

static void recall(struct tpu_watcher *watcher)
{
	struct tpu_recorder *recorder = tpu_alloc(1, sizeof(*recorder));
	size_t n_ids = (size_t)watcher->site.config->inventory.n_cubes * TPU_CUBE_HOSTS;
	struct tpu_event_reader reader;
	struct tpu_event event;

	watcher->tables.recorder = recorder;
	recorder->hosts = tpu_alloc(n_ids, sizeof(*recorder->hosts));
	tpu_event_reader_open(&reader, watcher->site.controller.state_directory,
			      time(NULL) - TPU_CENSUS_INTERVAL_S, NULL);
	while (tpu_event_reader_next(&reader, &event)) {
		if (!recorder->horizon && reader.n_files > 1)
			recorder->horizon = event.time;
		if (event.kind == TPU_EVENT_STATE || event.kind == TPU_EVENT_GAP)
			recorder->is_in_gap = event.kind == TPU_EVENT_GAP;
		if (event.kind == TPU_EVENT_STATE) {
			recorder->watched = event.time;
			tpu_recall_hosts(watcher, &event);
		} else if (event.job) {
			tpu_recall_job(recorder, &event);
		}
	}
	tpu_event_reader_close(&reader);
}

void tpu_watch_forget_recorder(struct tpu_recorder *recorder)
{
	if (!recorder)
		return;
	tpu_index_clear(&recorder->told);
	free(recorder->hosts);
	free(recorder);
}

static void record_gap(struct tpu_watcher *watcher)
{
	struct tpu_recorder *recorder = watcher->tables.recorder;
	struct tpu_event event = { .kind = TPU_EVENT_GAP, .at = recorder->watched };

	if (recorder->watched && !recorder->is_in_gap)
		recorder->is_in_gap = tpu_site_record(&watcher->site, event,
						      "nothing has watched the hosts since %s",
						      tpu_timestamp_format(recorder->watched).text);
	recorder->census_due = 0;
}

void tpu_watch_start_recording(struct tpu_watcher *watcher)
{
	struct tpu_heartbeat beat;

	if (watcher->report_only || watcher->once)
		return;
	recall(watcher);
	if (watcher->tables.recorder->watched &&
	    tpu_heartbeat_load(watcher->site.controller.state_directory, &beat, NULL) == TPU_OK)
		watcher->tables.recorder->watched =
			MAX(watcher->tables.recorder->watched, beat.time);
	record_gap(watcher);
}

static void prune(const struct tpu_site *site)
{
	size_t n_early = tpu_event_files_prune(site->controller.state_directory,
					       site->config->event_retention_s);

	if (n_early)
		tpu_site_log(site, 0,
			     "removed %zu old file%s of events before EventRetention, since the "
			     "disk is nearly full",
			     n_early, tpu_plural(n_early));
}

static void record(struct tpu_watcher *watcher, time_t now)
{
	struct tpu_recorder *recorder = watcher->tables.recorder;
	/* All but what is derived is borrowed. */
	struct tpu_snapshot snapshot = { now, watcher->site.controller, watcher->site.config,
					 watcher->nodes, .jobs = watcher->jobs };
	bool is_census;

	tpu_record_jobs(watcher, now);
	is_census = now >= recorder->census_due;
	if (is_census)
		prune(&watcher->site);
	tpu_snapshot_derive(&snapshot);
	if (!tpu_record_hosts(watcher, &snapshot, is_census) ||
	    (is_census && !tpu_record_running(watcher)))
		recorder->census_due = 0;
	else if (is_census)
		recorder->census_due = now + TPU_CENSUS_INTERVAL_S;
	tpu_snapshot_underive(&snapshot);
	recorder->watched = now;
	recorder->is_in_gap = false;
}

void tpu_watch_record(struct tpu_watcher *watcher, bool slurm_answers)
{
	int64_t start_ms = tpu_now_ms();
	time_t now = time(NULL);

	if (watcher->report_only || watcher->once)
		return;
	/* After a new configuration. */
	if (!watcher->tables.recorder) {
		recall(watcher);
		watcher->tables.recorder->watched = now;
	}
	if (now > watcher->tables.recorder->watched + GAP_S)
		record_gap(watcher);
	if (!slurm_answers || start_ms < watcher->tables.recorder->due_ms)
		return;
	record(watcher, now);
	watcher->tables.recorder->due_ms =
		start_ms +
		MAX(INTERVAL_MS, MIN(REST_FACTOR * (tpu_now_ms() - start_ms), GAP_S * 1000 / 4));
}
