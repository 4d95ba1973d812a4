/* The watcher's work on Slurm's queue, which needs no answer from the fabric. */
#include <stdlib.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "tools/tpuslice/watch/watcher.h"

#define INTERVAL_MS 1000
/* A pass is followed by a rest this many times as long, so that the probes keep their pace. */
#define REST_FACTOR 10

static bool needs_board(const struct tpu_watcher *watcher, size_t index)
{
	const struct tpu_job *job = &watcher->jobs.items[index];

	return job->has_record &&
	       (job->state == TPU_JOB_PENDING || tpu_watch_may_move(watcher, index));
}

static bool could_be_moved(const struct tpu_watcher *watcher, size_t index)
{
	const struct tpu_job *job = &watcher->jobs.items[index];

	return job->has_record && job->state == TPU_JOB_RUNNING &&
	       (job->record.request.movable || tpu_watch_may_move(watcher, index));
}

static void plan(struct tpu_watcher *watcher)
{
	/* All but what is derived is borrowed. */
	struct tpu_snapshot snapshot = { time(NULL), watcher->site.controller, watcher->site.config,
					 watcher->nodes, .jobs = watcher->jobs };
	struct tpu_error err;

	tpu_snapshot_derive(&snapshot);
	if (tpu_snapshot_plan(&snapshot, true, &err) == TPU_OK) {
		tpu_watch_move_jobs(watcher, &snapshot);
		tpu_watch_defragment(watcher, &snapshot);
		tpu_watch_annotate(watcher, &snapshot);
	} else {
		tpu_watch_note(watcher, TPU_TROUBLE_SLURM, &err);
	}
	tpu_snapshot_underive(&snapshot);
}

void tpu_watch_tend_queue(struct tpu_watcher *watcher)
{
	int64_t start_ms = tpu_now_ms();
	bool plans = false, may_move = false;

	if (watcher->report_only || start_ms < watcher->queue_due_ms)
		return;
	tpu_watch_tend_heads(watcher);
	for (size_t i = 0; i < watcher->jobs.count; i++) {
		plans |= needs_board(watcher, i);
		may_move |= could_be_moved(watcher, i);
	}
	/* No job is restarted on the word of nodes that are older than the queue. */
	if (plans && (!may_move || tpu_watch_read_nodes(watcher, true)))
		plan(watcher);
	watcher->queue_due_ms =
		start_ms + MAX(INTERVAL_MS, REST_FACTOR * (tpu_now_ms() - start_ms));
}
