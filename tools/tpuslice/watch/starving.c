/* Clears cubes for large jobs that starve: see lib/policy/placement/clearing.h. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/model/inventory/hostlist.h"
#include "tools/tpuslice/watch/watcher.h"

/* So that cubes do not stand empty for long once the watcher has stopped. */
#define LEASE_S 600
/* A clearing's times drift with the clock, and are sent again only when they are this far out. */
#define DRIFT_S 30

struct review {
	const struct tpu_snapshot *snapshot;
	uint16_t *masks;
};

static bool query_of(const struct tpu_waiter *waiter, void *argument, struct tpu_query *query)
{
	struct review *review = argument;
	struct tpu_job_query asked = tpu_snapshot_query(review->snapshot, waiter->job);

	tpu_snapshot_avoid_reserved(review->snapshot, asked.masks);
	free(review->masks);
	review->masks = asked.masks;
	*query = asked.query;
	return asked.is_complete;
}

/* Cubes would stand empty for nothing if a limit, a licence or a dependency held the job back. */
bool tpu_watch_waits_only_for_hosts(const struct tpu_job *job)
{
	return job->state == TPU_JOB_PENDING && job->has_record && job->unhindered &&
	       job->priority && !job->has_reservation && !job->dependent;
}

void tpu_watch_review_clearings(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot)
{
	struct review review = { snapshot, NULL };

	for (size_t i = 0; i < snapshot->jobs.count; i++) {
		struct tpu_job *job = &snapshot->jobs.items[i];
		const struct tpu_job_record *record = &job->record;

		if (tpu_watch_waits_only_for_hosts(job))
			tpu_clearing_offer(watcher->tables.clearing,
					   &(struct tpu_waiter){
						   job,
						   record->target.min_slices *
							   tpu_shape_hosts(record->target.shape,
									   record->chips_per_host),
						   tpu_snapshot_standing(snapshot, job) },
					   snapshot->now);
	}
	tpu_clearing_review(watcher->tables.clearing, snapshot->board, query_of, &review);
	free(review.masks);
	tpu_watch_keep_room(watcher, snapshot);
}

struct tpu_claim tpu_watch_clearing_of(const struct tpu_watcher *watcher,
				       const struct tpu_snapshot *snapshot, uint32_t job_id)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	struct tpu_claim claim = { .from = TPU_FOREVER, .lapses = snapshot->now + LEASE_S };
	const char **names;
	size_t n_hosts = 0;

	if (!tpu_clearing_is_for(watcher->tables.clearing, job_id) &&
	    watcher->tables.room.closure.job_id != job_id)
		return (struct tpu_claim){ 0 };
	names = tpu_alloc(inventory->n_named_hosts, sizeof(*names));
	for (uint32_t host = 0; host < inventory->n_cubes * TPU_CUBE_HOSTS; host++) {
		const struct tpu_closure *closure =
			snapshot->board->cubes[host / TPU_CUBE_HOSTS].closure;

		if (!closure || closure->job_id != job_id)
			continue;
		names[n_hosts++] = inventory->hosts[host].name;
		claim.from = MIN(claim.from, closure->from);
		claim.until = closure->until;
	}
	claim.hosts = n_hosts ? tpu_hostlist_compress(names, n_hosts) : NULL;
	free(names);
	return claim;
}

bool tpu_watch_clearing_stands(const struct tpu_claim *stored, const struct tpu_claim *wanted)
{
	if (!stored->hosts || !wanted->hosts)
		return !stored->hosts && !wanted->hosts;
	return strcmp(stored->hosts, wanted->hosts) == 0 &&
	       labs(stored->from - wanted->from) < DRIFT_S &&
	       labs(stored->until - wanted->until) < DRIFT_S &&
	       wanted->lapses - stored->lapses < LEASE_S / 2;
}
