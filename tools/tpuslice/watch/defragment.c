/* Moves small jobs out of the way of a waiting one: see lib/policy/placement/defragment.h. */
#include "lib/policy/placement/defragment.h"

#include <stdlib.h>

#include "lib/model/inventory/hostlist.h"
#include "lib/policy/recovery/sizes.h"
#include "tools/tpuslice/watch/watcher.h"

/* Each is first in line for hosts that those before it cannot use. */
#define MAX_WAITERS 8
/* After the last move, for Slurm to start the job. Backfill may be the one to do so. */
#define PATIENCE_S 90
#define ROUNDING_SLACK_S 3600

struct movers {
	struct tpu_mover *items;
	uint32_t count;
};

static uint32_t count_moves(const struct tpu_history *history)
{
	uint32_t n_moves = 0;

	for (uint32_t i = 0; i < history->count; i++)
		n_moves += history->attempts[i].cause == TPU_CAUSE_MOVE;
	return n_moves;
}

static bool is_on_its_way(const struct tpu_job *job, time_t now)
{
	const struct tpu_attempt *attempt = tpu_history_back(&job->record.history, 0);

	return job->record.request.movable && tpu_job_holds_hosts(job) &&
	       (tpu_move_is_planned(&job->record, now) ||
		(attempt && attempt->cause == TPU_CAUSE_MOVE));
}

static bool is_movable(const struct tpu_job *job, time_t now)
{
	return job->record.request.movable && job->state == TPU_JOB_RUNNING && !job->configuring &&
	       job->requeue && !job->cron && !job->has_reservation && !job->preempted &&
	       job->record.recovery.phase == TPU_PHASE_RUNNING && job->record.history.count &&
	       !tpu_move_is_planned(&job->record, now);
}

/* The caller frees the masks. */
static struct tpu_job_query query_now(const struct tpu_snapshot *snapshot,
				      const struct tpu_job *job)
{
	struct tpu_job_query asked = tpu_snapshot_query(snapshot, job);

	tpu_snapshot_avoid_reserved(snapshot, asked.masks);
	for (uint32_t cube = 0; cube < snapshot->config->inventory.n_cubes; cube++)
		asked.masks[cube] &= snapshot->board->cubes[cube].working;
	return asked;
}

static struct movers list_movers(const struct tpu_snapshot *snapshot)
{
	struct movers movers = { tpu_alloc(snapshot->jobs.count, sizeof(*movers.items)), 0 };

	for (uint32_t i = 0; i < snapshot->jobs.count; i++) {
		const struct tpu_job *job = &snapshot->jobs.items[i];
		struct tpu_job_query asked;

		if (!is_movable(job, snapshot->now))
			continue;
		asked = query_now(snapshot, job);
		asked.query.shape = job->record.grant.shape;
		asked.query.min_slices = asked.query.max_slices = job->record.grant.n_slices;
		if (asked.is_complete)
			movers.items[movers.count++] = (struct tpu_mover){
				i, count_moves(&job->record.history),
				tpu_history_back(&job->record.history, 0)->ready, asked.query
			};
		else
			free(asked.masks);
	}
	return movers;
}

static bool goes_before(const struct tpu_snapshot *snapshot, const struct tpu_job *a,
			const struct tpu_job *b)
{
	uint32_t tier_of_a = tpu_snapshot_standing(snapshot, a).tier;
	uint32_t tier_of_b = tpu_snapshot_standing(snapshot, b).tier;

	if (tier_of_a != tier_of_b)
		return tier_of_a > tier_of_b;
	return a->priority != b->priority ? a->priority > b->priority : a->id < b->id;
}

static const struct tpu_job *next_waiter(const struct tpu_snapshot *snapshot,
					 const struct tpu_job *const *earlier, size_t n_earlier)
{
	const struct tpu_job *best = NULL;

	for (size_t i = 0; i < snapshot->jobs.count; i++) {
		const struct tpu_job *job = &snapshot->jobs.items[i];
		bool is_new =
			tpu_watch_waits_only_for_hosts(job) && job->eligible_time <= snapshot->now;

		for (size_t seen = 0; is_new && seen < n_earlier; seen++)
			is_new = job != earlier[seen];
		if (is_new && (!best || goes_before(snapshot, job, best)))
			best = job;
	}
	return best;
}

static bool send_move(const struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot,
		      const struct tpu_move *move, uint32_t waiter_id)
{
	const struct tpu_job *job = &snapshot->jobs.items[move->mover->allocation];
	const struct tpu_host *hosts =
		&snapshot->config->inventory.hosts[(size_t)move->cube * TPU_CUBE_HOSTS];
	struct tpu_patch patch = { job->restart_count, TPU_CAUSE_MOVE,
				   .detail = "making room for a larger job" };
	const char *names[TPU_CUBE_HOSTS];
	size_t n_names = 0;
	char *list;
	bool sent;

	tpu_for_each_place(place, move->hosts)
		names[n_names++] = hosts[place].name;
	list = tpu_hostlist_compress(names, n_names);
	sent = tpu_copy(patch.destination, sizeof(patch.destination), list) &&
	       tpu_job_patch(job->id, &patch, NULL) == TPU_OK;
	if (sent)
		tpu_site_log(&watcher->site, job->id,
			     "moving attempt %u to %s, to make room for job %u", job->restart_count,
			     list, waiter_id);
	free(list);
	return sent;
}

static bool make_room(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot,
		      const struct movers *movers, const struct tpu_query *waiter)
{
	struct tpu_room *room = &watcher->tables.room;
	struct tpu_move_plan plan = { .waiter_hosts = room->hosts };
	struct tpu_defragmenting problem = { waiter, movers->items, movers->count,
					     snapshot->jobs.count,
					     tpu_restart_cost_s(snapshot->config) };
	uint32_t n_sent = 0;

	if (!tpu_defragment(snapshot->board, &problem, &plan))
		return false;
	/* If slurmctld knows better, the rest would move for nothing. */
	while (n_sent < plan.n_moves &&
	       send_move(watcher, snapshot, &plan.moves[n_sent], waiter->job_id))
		n_sent++;
	if (n_sent) {
		room->closure =
			(struct tpu_closure){ waiter->job_id, waiter->standing, snapshot->now,
					      snapshot->now + waiter->duration_s + ROUNDING_SLACK_S,
					      (time_t)TPU_LONGEST_DELAY *
						      snapshot->config->starvation_after_s };
		room->given_up_at = snapshot->now + PATIENCE_S;
	}
	return true;
}

/* Adds the pods where the job would get freed cubes before any later job. */
static void take_pods(const struct tpu_snapshot *snapshot, const struct tpu_query *query,
		      bool *taken)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	struct tpu_placement placement;

	if (tpu_place(snapshot->board, query, &placement) != TPU_OK)
		return;
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++) {
		uint32_t pod = inventory->cubes[cube].pod;

		taken[pod] |= query->allowed[cube] &&
			      tpu_pod_offers(inventory, &inventory->pods[pod], query);
	}
}

static void plan(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	bool *taken = tpu_alloc(inventory->n_pods, sizeof(*taken));
	struct movers movers = list_movers(snapshot);
	const struct tpu_job *waiters[MAX_WAITERS];
	bool done = !movers.count;

	for (size_t n = 0;
	     !done && n < MAX_WAITERS && (waiters[n] = next_waiter(snapshot, waiters, n)); n++) {
		struct tpu_job_query asked = query_now(snapshot, waiters[n]);

		for (uint32_t cube = 0; cube < inventory->n_cubes; cube++)
			asked.masks[cube] &= taken[inventory->cubes[cube].pod] ? 0 : TPU_WHOLE_CUBE;
		done = asked.is_complete && make_room(watcher, snapshot, &movers, &asked.query);
		take_pods(snapshot, &asked.query, taken);
		free(asked.masks);
	}
	while (movers.count)
		free((void *)movers.items[--movers.count].query.allowed);
	free(movers.items);
	free(taken);
}

void tpu_watch_defragment(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot)
{
	struct tpu_room *room = &watcher->tables.room;
	const struct tpu_job *waiter = tpu_jobs_find(&snapshot->jobs, room->closure.job_id);
	bool any_on_its_way = false;

	for (size_t i = 0; i < snapshot->jobs.count; i++)
		any_on_its_way |= is_on_its_way(&snapshot->jobs.items[i], snapshot->now);
	if (any_on_its_way)
		room->given_up_at = snapshot->now + PATIENCE_S;
	if (!waiter || waiter->state != TPU_JOB_PENDING || !waiter->priority ||
	    snapshot->now > room->given_up_at)
		room->closure.job_id = 0;
	if (!room->closure.job_id && !any_on_its_way)
		plan(watcher, snapshot);
}

void tpu_watch_keep_room(const struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot)
{
	const struct tpu_room *room = &watcher->tables.room;

	for (uint32_t cube = 0; room->closure.job_id && cube < snapshot->config->inventory.n_cubes;
	     cube++)
		if (room->hosts[cube])
			tpu_board_close(snapshot->board, cube, &room->closure);
}
