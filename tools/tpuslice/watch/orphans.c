/* Slices that this cluster formed and no job has. Deforming takes minutes, so a child does each. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/reconcile/fault.h"
#include "lib/reconcile/post_mortem.h"
#include "lib/reconcile/warm.h"
#include "tools/tpuslice/watch/watcher.h"

#define MAX_CHILDREN 8
#define RETRY_MS 10000
#define REMINDER_MS 3600000

/* NULL if the slice is being seen to, or as many others are as there is room for. */
static struct tpu_removal *find_vacancy(struct tpu_watcher *watcher, const struct tpu_slice *slice)
{
	uint64_t owner_hash = tpu_hash(slice->owner);
	struct tpu_removal *vacancy = NULL;
	int64_t now_ms = tpu_now_ms();
	size_t n_children = 0;

	for (size_t i = 0; i < TPU_MAX_REMOVALS; i++) {
		struct tpu_removal *removal = &watcher->removals[i];

		n_children += removal->pid != 0;
		if (!removal->pid && now_ms >= removal->retry_ms)
			vacancy = removal;
		else if (removal->owner_hash == owner_hash)
			return NULL;
	}
	return n_children < MAX_CHILDREN ? vacancy : NULL;
}

/* A job that crashed on a failed slice, and whose epilog was killed, is still owed a requeue. */
static void examine_remains(const struct tpu_site *site, const struct tpu_jobs *jobs,
			    const struct tpu_slice *slice)
{
	for (size_t i = 0; i < jobs->count; i++) {
		const struct tpu_job *job = &jobs->items[i];
		struct tpu_granted granted;

		if (!tpu_post_mortem_is_due(job) ||
		    !tpu_grant_names(&job->record.grant, slice->owner) ||
		    tpu_slice_kept_warm_since(site, slice, job->end_time))
			continue;
		if (tpu_granted_resolve(&site->config->inventory, &job->record.grant, &granted,
					NULL) == TPU_OK)
			tpu_post_mortem_slices(site, job, &granted);
		tpu_granted_clear(&granted);
	}
}

/* The parent's connections are left alone: closing them would end them for it as well. */
static _Noreturn void remove_in_child(struct tpu_site site, const struct tpu_jobs *jobs,
				      const struct tpu_slice *slice)
{
	int64_t deadline_ms = tpu_now_ms() + site.config->deform_timeout_s * 1000LL;
	struct tpu_error err;
	enum tpu_status status;

	signal(SIGTERM, SIG_DFL);
	signal(SIGINT, SIG_DFL);
	tpu_fabric_create(site.config, site.controller.state_directory, &site.fabric);
	examine_remains(&site, jobs, slice);
	status = tpu_slice_remove_orphan(&site, slice, deadline_ms, &err);
	if (status != TPU_OK)
		tpu_site_log(&site, 0, "orphan %s stays for now: %s", slice->owner, err.text);
	_exit(status == TPU_OK ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void start_removal(struct tpu_watcher *watcher, const struct tpu_slice *slice)
{
	struct tpu_removal *removal = find_vacancy(watcher, slice);
	pid_t pid;

	*removal = (struct tpu_removal){ .owner_hash = tpu_hash(slice->owner) };
	if (watcher->report_only) {
		tpu_watch_log(watcher, "would deform %s: no job has it", slice->owner);
		removal->retry_ms = tpu_now_ms() + REMINDER_MS;
		return;
	}
	pid = fork();
	if (pid == 0)
		remove_in_child(watcher->site, &watcher->jobs, slice);
	if (pid > 0) {
		removal->pid = pid;
		return;
	}
	tpu_watch_log(watcher, "cannot start to deform %s: %s", slice->owner, strerror(errno));
	removal->retry_ms = tpu_now_ms() + RETRY_MS;
}

static bool needs_removal(struct tpu_watcher *watcher, const struct tpu_seen_slice *seen)
{
	return tpu_slice_is_orphan(&watcher->site, &watcher->jobs, &seen->slice) &&
	       (seen->state == TPU_SLICE_FAILED ||
		tpu_slice_betrays_job(&watcher->site, &seen->slice) ||
		!tpu_slice_is_warm(watcher->site.config, &watcher->nodes, &seen->slice)) &&
	       find_vacancy(watcher, &seen->slice);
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
			if (watcher->once && i % MAX_CHILDREN == 0)
				tpu_watch_collect_removals(watcher, true);
			if (needs_removal(watcher, suspects[i]))
				start_removal(watcher, &suspects[i]->slice);
		}
	free(suspects);
}

void tpu_watch_collect_removals(struct tpu_watcher *watcher, bool wait)
{
	for (size_t i = 0; i < TPU_MAX_REMOVALS; i++) {
		struct tpu_removal *removal = &watcher->removals[i];
		int status = EXIT_FAILURE;

		if (!removal->pid || waitpid(removal->pid, &status, wait ? 0 : WNOHANG) == 0)
			continue;
		removal->pid = 0;
		if (status == 0)
			watcher->beat.tallies[TPU_TALLY_ORPHANS]++;
		else
			removal->retry_ms = tpu_now_ms() + RETRY_MS;
	}
}
