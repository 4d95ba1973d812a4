/*
 * The watcher's copy of Slurm's jobs and nodes. slurmctld is asked only for what has changed, and
 * the longer a list is, the less often.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "tools/tpuslice/watch/watcher.h"

#define RECORDS_PER_S 2000
#define MIN_NODES_INTERVAL_MS 1000
#define WHOLE_INTERVAL_MS 60000

static void plan_reading(struct tpu_reading *reading, size_t n_records, int64_t min_interval_ms,
			 bool was_whole)
{
	int64_t now_ms = tpu_now_ms();

	reading->due_ms = now_ms + MAX(min_interval_ms, (int64_t)n_records * 1000 / RECORDS_PER_S);
	if (was_whole)
		reading->whole_due_ms = now_ms + WHOLE_INTERVAL_MS;
}

/* Any one cube shows that a formed slice has failed, but a Spot notice shows only in its own. */
static void mark_running(struct tpu_watcher *watcher, const struct tpu_slice *slice)
{
	const struct tpu_inventory *inventory = &watcher->site.config->inventory;

	for (size_t i = 0; i < slice->n_hosts; i++) {
		uint32_t cube = slice->hosts[i] / TPU_CUBE_HOSTS;

		if (i == 0 || inventory->cubes[cube].spot ||
		    slice->pod->fabric == TPU_FABRIC_STATIC)
			watcher->tables.turns[cube].running = true;
	}
	watcher->tables.turns[slice->hosts[0] / TPU_CUBE_HOSTS].leads_super_slice =
		slice->n_hosts >= TPU_CUBE_HOSTS;
}

static void clear_granted(struct tpu_watcher *watcher, size_t n_jobs)
{
	for (size_t i = 0; i < n_jobs; i++)
		tpu_granted_clear(&watcher->granted[i]);
	free(watcher->granted);
	watcher->granted = NULL;
}

static void index_jobs(struct tpu_watcher *watcher)
{
	const struct tpu_inventory *inventory = &watcher->site.config->inventory;

	watcher->granted = tpu_alloc(watcher->jobs.count + 1, sizeof(*watcher->granted));
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++)
		watcher->tables.turns[cube].running =
			watcher->tables.turns[cube].leads_super_slice = false;
	for (uint32_t id = 0; id < inventory->n_cubes * TPU_CUBE_HOSTS; id++)
		watcher->tables.hosts[id].is_forming = false;
	for (size_t i = 0; i < watcher->jobs.count; i++) {
		const struct tpu_job *job = &watcher->jobs.items[i];
		struct tpu_granted *granted = &watcher->granted[i];

		/* The end of a controller script does not always move slurmctld's update time. */
		if (job->has_record && (job->configuring || job->completing))
			watcher->jobs_reading.whole_due_ms = 0;
		if (job->has_record && tpu_job_holds_hosts(job) &&
		    tpu_granted_resolve(inventory, &job->record.grant, granted, NULL) != TPU_OK)
			tpu_granted_clear(granted);
		for (size_t slice = 0; slice < granted->n_slices; slice++)
			mark_running(watcher, &granted->slices[slice]);
		for (size_t host = 0; job->configuring && host < granted->n_hosts; host++)
			watcher->tables.hosts[granted->hosts[host]].is_forming = true;
	}
}

static bool note_failure(struct tpu_watcher *watcher, struct tpu_reading *reading,
			 const struct tpu_error *err)
{
	tpu_watch_note(watcher, TPU_TROUBLE_SLURM, err);
	*reading = (struct tpu_reading){ 0 };
	return false;
}

bool tpu_watch_read_jobs(struct tpu_watcher *watcher, bool at_once)
{
	struct tpu_reading *reading = &watcher->jobs_reading;
	size_t n_before = watcher->jobs.count;
	struct tpu_error err;
	bool changed;

	if (!at_once && tpu_now_ms() < reading->due_ms)
		return true;
	if (tpu_now_ms() >= reading->whole_due_ms)
		watcher->jobs.update_time = 0;
	if (tpu_jobs_refresh(&watcher->jobs, &changed, &err) != TPU_OK)
		return note_failure(watcher, reading, &err);
	plan_reading(reading, watcher->jobs.count, 0, changed);
	if (!changed)
		return true;
	clear_granted(watcher, n_before);
	index_jobs(watcher);
	return true;
}

static uint64_t fingerprint_of(const struct tpu_node *node)
{
	char text[512];

	snprintf(text, sizeof(text), "%d %d %d %d %d %.400s", node->drained, node->down,
		 node->record.degraded, node->record.foreign, node->record.unfit_from,
		 node->reason);
	return tpu_hash(text);
}

static void index_nodes(struct tpu_watcher *watcher)
{
	const struct tpu_inventory *inventory = &watcher->site.config->inventory;
	int64_t now_ms = tpu_now_ms();

	for (uint32_t i = 0; i < inventory->n_named_hosts; i++) {
		uint32_t id = inventory->hosts_by_name[i];
		struct tpu_watched_host *host = &watcher->tables.hosts[id];
		uint64_t before = host->fingerprint;

		host->node = tpu_nodes_find(&watcher->nodes, inventory->hosts[id].name);
		host->fingerprint = host->node ? fingerprint_of(host->node) : 0;
		if (before && host->fingerprint != before) {
			host->changed_round = watcher->round;
			tpu_turn_stir(&watcher->tables.turns[id / TPU_CUBE_HOSTS], now_ms);
		}
	}
}

bool tpu_watch_read_nodes(struct tpu_watcher *watcher, bool at_once)
{
	struct tpu_reading *reading = &watcher->nodes_reading;
	struct tpu_error err;
	bool changed;

	if (!at_once && tpu_now_ms() < reading->due_ms)
		return true;
	if (tpu_now_ms() >= reading->whole_due_ms)
		watcher->nodes.update_time = 0;
	if (tpu_nodes_refresh(&watcher->nodes, &changed, &err) != TPU_OK)
		return note_failure(watcher, reading, &err);
	plan_reading(reading, watcher->nodes.count, MIN_NODES_INTERVAL_MS, changed);
	if (changed)
		index_nodes(watcher);
	return true;
}

void tpu_watch_clear_view(struct tpu_watcher *watcher)
{
	clear_granted(watcher, watcher->jobs.count);
	tpu_jobs_clear(&watcher->jobs);
	tpu_nodes_clear(&watcher->nodes);
	watcher->jobs_reading = watcher->nodes_reading = (struct tpu_reading){ 0 };
}
