/* Slices that this cluster formed and no job has. */
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/reconcile/fault.h"
#include "lib/reconcile/lock.h"
#include "lib/reconcile/post_mortem.h"
#include "lib/reconcile/warm.h"
#include "tools/tpuslice/watch/watcher.h"

#define REMINDER_MS 3600000

/* A job that crashed on a failed slice, and whose epilog was killed, is still owed a requeue. */
static void examine_remains(const struct tpu_site *site, const struct tpu_jobs *jobs,
			    const struct tpu_slice *slice)
{
	for (size_t i = 0; i < jobs->count; i++) {
		const struct tpu_job *job = &jobs->items[i];
		struct tpu_granted granted;

		if (!tpu_job_may_hide_fault(job) ||
		    !tpu_grant_names(&job->record.grant, slice->owner) ||
		    tpu_slice_kept_warm_since(site, slice, job->end_time))
			continue;
		if (tpu_granted_resolve(&site->config->inventory, &job->record.grant, &granted,
					NULL) == TPU_OK)
			tpu_post_mortem_slices(site, job, &granted);
		tpu_granted_clear(&granted);
	}
}

static void start_removal(struct tpu_watcher *watcher, const struct tpu_slice *slice)
{
	struct tpu_errand *errand = tpu_watch_find_errand(watcher, slice->owner, true);
	enum tpu_status status;
	struct tpu_site site;
	struct tpu_error err;

	if (watcher->report_only) {
		tpu_watch_log(watcher, "would deform %s: no job has it", slice->owner);
		errand->retry_ms = tpu_now_ms() + REMINDER_MS;
		return;
	}
	if (!tpu_watch_start_errand(watcher, errand, &site))
		return;
	examine_remains(&site, &watcher->jobs, slice);
	status = tpu_slice_remove_orphan(
		&site, slice, tpu_now_ms() + site.config->deform_timeout_s * 1000LL, &err);
	if (status != TPU_OK)
		tpu_site_log(&site, 0, "orphan %s stays for now: %s", slice->owner, err.text);
	_exit(status == TPU_OK ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* The epilog of a job that restarts leaves a process behind, which holds the lock as it deforms. */
static bool is_locked(const struct tpu_watcher *watcher, const struct tpu_slice *slice)
{
	struct tpu_error err;
	int lock;

	if (watcher->report_only || watcher->once)
		return false;
	if (tpu_slices_lock(&watcher->site, slice, 1, 0, &lock, &err) != TPU_OK)
		return err.code == TPU_NOT_NOW;
	close(lock);
	return false;
}

static bool needs_removal(struct tpu_watcher *watcher, const struct tpu_seen_slice *seen)
{
	return tpu_slice_is_orphan(&watcher->site, &watcher->jobs, &seen->slice) &&
	       (seen->state == TPU_SLICE_FAILED ||
		tpu_slice_betrays_job(&watcher->site, &seen->slice) ||
		!tpu_slice_is_warm(watcher->site.config, &watcher->nodes, &seen->slice)) &&
	       tpu_watch_find_errand(watcher, seen->slice.owner, true) &&
	       !is_locked(watcher, &seen->slice);
}

/* Only what no job had before the survey or after it: others have just started or ended. */
void tpu_watch_remove_orphans(struct tpu_watcher *watcher, const struct tpu_survey *survey)
{
	const struct tpu_seen_slice **suspects = tpu_alloc(survey->n_slices, sizeof(*suspects));
	size_t n_suspects = 0;

	for (size_t i = 0; i < survey->n_slices; i++)
		if (needs_removal(watcher, &survey->slices[i]))
			suspects[n_suspects++] = &survey->slices[i];
	if (n_suspects && tpu_watch_read_jobs(watcher, true) && tpu_watch_read_nodes(watcher, true))
		for (size_t i = 0; i < n_suspects; i++) {
			if (watcher->once && i % TPU_MAX_CHILDREN == 0)
				tpu_watch_collect_errands(watcher, true);
			if (needs_removal(watcher, suspects[i]))
				start_removal(watcher, &suspects[i]->slice);
		}
	free(suspects);
}
