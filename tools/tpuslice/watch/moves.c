/*
 * Finds running jobs that must leave their hosts, could regrow, or could leave a degraded cube.
 * slurmctld has the last word.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "lib/base/timestamp.h"
#include "lib/policy/placement/grant.h"
#include "lib/policy/placement/largest.h"
#include "lib/policy/recovery/sizes.h"
#include "tools/tpuslice/watch/watcher.h"

/* Each search is a placement, and the next pass goes on where this one stopped. */
#define SEARCHES_PER_PASS 32
/* Between a warned job's last moment and the start of maintenance. */
#define MAINTENANCE_MARGIN_S 5

/* Only slices of whole cubes use optical links. */
static bool wants_health(const struct tpu_config *config, const struct tpu_job_record *record)
{
	return tpu_query_of_record(record, config->default_health).healthy_only &&
	       tpu_shape_hosts(record->grant.shape, record->chips_per_host) >= TPU_CUBE_HOSTS;
}

/* Without a time, maintenance shows only as the host's drain. */
static bool maintenance_threatens(const struct tpu_config *config, const struct tpu_node *node,
				  const struct tpu_job *job, time_t now)
{
	time_t start = node->record.end_time;
	time_t lead_s =
		MAX(config->maintenance_lead_s, config->checkpoint_time_s + MAINTENANCE_MARGIN_S);

	return start ? start < job->end_time && start - now <= lead_s
		     : tpu_outage_of_node(node) == TPU_OUTAGE_MAINTENANCE;
}

/* The patch has no cause if the job may stay. Its due time is the last at which the job can. */
static struct tpu_patch find_departure(const struct tpu_watcher *watcher, size_t index)
{
	const struct tpu_granted *granted = &watcher->granted[index];
	const struct tpu_job *job = &watcher->jobs.items[index];
	struct tpu_patch patch = { .restart_count = job->restart_count };
	time_t now = time(NULL);

	for (size_t i = 0; i < granted->n_hosts; i++) {
		const struct tpu_node *node = watcher->tables.hosts[granted->hosts[i]].node;
		time_t due = node && node->record.end_time
				     ? node->record.end_time - MAINTENANCE_MARGIN_S
				     : 0;

		if (node && !patch.cause && tpu_outage_of_node(node) == TPU_OUTAGE_EMPTIED) {
			patch.cause = TPU_CAUSE_MOVE;
			snprintf(patch.detail, sizeof(patch.detail),
				 "%s is being emptied by an admin", node->name);
		} else if (node && maintenance_threatens(watcher->site.config, node, job, now) &&
			   (!patch.cause || (due && (!patch.due || due < patch.due)))) {
			patch.cause = TPU_CAUSE_MAINTENANCE;
			patch.due = due;
			snprintf(patch.detail, sizeof(patch.detail), "maintenance of %s%s%s",
				 node->name, due ? " from " : "",
				 due ? tpu_timestamp_format(node->record.end_time).text : "");
		}
	}
	return patch;
}

bool tpu_watch_may_move(const struct tpu_watcher *watcher, size_t index)
{
	const struct tpu_job *job = &watcher->jobs.items[index];
	struct tpu_target target;

	return job->has_record && job->state == TPU_JOB_RUNNING && !job->configuring &&
	       job->requeue && !job->cron && job->record.recovery.phase == TPU_PHASE_RUNNING &&
	       (tpu_move_target(&job->record, TPU_CAUSE_REGROW, &target) ||
		wants_health(watcher->site.config, &job->record) ||
		find_departure(watcher, index).cause);
}

/* NULL if the job has none. */
static const char *degraded_cube(const struct tpu_snapshot *snapshot,
				 const struct tpu_granted *granted)
{
	for (size_t i = 0; i < granted->n_cubes; i++)
		if (snapshot->board->cubes[granted->cubes[i]].degraded)
			return snapshot->config->inventory.cubes[granted->cubes[i]].name;
	return NULL;
}

/* TPU_FOREVER unless it fits now, or once the slices that are being deformed are gone. */
static time_t start_of(const struct tpu_snapshot *snapshot, const struct tpu_job *job,
		       const struct tpu_granted *granted, struct tpu_target target,
		       bool may_use_spares)
{
	struct tpu_job_query asked = tpu_snapshot_query(snapshot, job);
	struct tpu_board *board = snapshot->board;
	struct tpu_placement placement;
	bool fits;

	if (!job->has_reservation)
		tpu_snapshot_avoid_reserved(snapshot, asked.masks);
	for (uint32_t cube = 0; cube < board->inventory->n_cubes; cube++)
		asked.masks[cube] &= board->cubes[cube].working;
	asked.query.shape = target.shape;
	asked.query.min_slices = target.min_slices;
	asked.query.max_slices = target.max_slices;
	asked.query.not_after = snapshot->now + 1;
	asked.query.may_use_spares = may_use_spares;
	for (size_t i = 0; i < granted->n_hosts; i++)
		tpu_board_vacate(board, granted->hosts[i] / TPU_CUBE_HOSTS,
				 tpu_run_mask(granted->hosts[i], 1));
	fits = tpu_place(board, &asked.query, &placement) == TPU_OK;
	for (size_t i = 0; i < granted->n_hosts; i++)
		tpu_board_occupy(board, granted->hosts[i] / TPU_CUBE_HOSTS,
				 tpu_run_mask(granted->hosts[i], 1), job - snapshot->jobs.items,
				 job->end_time > snapshot->now ? job->end_time : snapshot->now + 1);
	free(asked.masks);
	return fits ? placement.start : TPU_FOREVER;
}

static bool fits_now(const struct tpu_snapshot *snapshot, const struct tpu_job *job,
		     const struct tpu_granted *granted, struct tpu_target target,
		     bool may_use_spares)
{
	return start_of(snapshot, job, granted, target, may_use_spares) <= snapshot->now;
}

/* slurmctld refuses if Slurm has other plans for those hosts. */
static bool send_move(const struct tpu_watcher *watcher, const struct tpu_job *job,
		      const struct tpu_patch *patch)
{
	if (tpu_job_patch(job->id, patch, NULL) != TPU_OK)
		return false;
	tpu_site_record(&watcher->site,
			(struct tpu_event){ .kind = TPU_EVENT_MOVE,
					    .job = job->id,
					    .cause = tpu_cause_name(patch->cause) },
			"moving attempt %u: %s", patch->restart_count, patch->detail);
	return true;
}

/* With no room, a job runs on until maintenance is near. An admin's drain does not wait for room.
 */
static void make_it_leave(const struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot,
			  size_t index, struct tpu_patch patch)
{
	const struct tpu_job *job = &snapshot->jobs.items[index];
	bool is_late =
		patch.due && patch.due - snapshot->now <= snapshot->config->checkpoint_time_s;
	struct tpu_target target;

	tpu_move_target(&job->record, patch.cause, &target);
	if (!is_late && (tpu_move_is_planned(&job->record, snapshot->now) ||
			 (fits_now(snapshot, job, &watcher->granted[index], target,
				   patch.cause == TPU_CAUSE_MAINTENANCE) &&
			  send_move(watcher, job, &patch))))
		return;
	patch.stage = TPU_MOVE_FORCED;
	if (is_late || patch.cause == TPU_CAUSE_MOVE)
		send_move(watcher, job, &patch);
}

/* To the largest shape that is free, and that slurmctld allows. */
static bool regrow(const struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot,
		   size_t index, struct tpu_target target)
{
	const struct tpu_job *job = &snapshot->jobs.items[index];
	struct tpu_patch patch = { .restart_count = job->restart_count, .cause = TPU_CAUSE_REGROW };
	struct tpu_shapes shapes = tpu_request_shapes(&job->record.request);

	for (uint32_t i = 0; i < shapes.count; i++) {
		time_t start;

		if (shapes.count > 1 &&
		    !tpu_growth_pays(tpu_shape_chips(job->record.grant.shape),
				     tpu_shape_chips(shapes.at[i]), job->end_time - snapshot->now,
				     tpu_restart_cost_s(snapshot->config)))
			break;
		patch.shape = target.shape = shapes.at[i];
		snprintf(patch.detail, sizeof(patch.detail), "regrowing to %s",
			 tpu_shape_name(target.shape).text);
		start = start_of(snapshot, job, &watcher->granted[index], target, false);
		/* A shape that is about to be free is waited for, or the job would restart twice.
		 */
		if (start == snapshot->now + 1 ||
		    (start <= snapshot->now && send_move(watcher, job, &patch)))
			return true;
	}
	return false;
}

/* Returns whether it searched. */
static bool try_to_move(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot,
			size_t index)
{
	const struct tpu_job *job = &snapshot->jobs.items[index];
	const struct tpu_granted *granted = &watcher->granted[index];
	struct tpu_patch patch = find_departure(watcher, index);
	const char *cube = wants_health(snapshot->config, &job->record)
				   ? degraded_cube(snapshot, granted)
				   : NULL;
	struct tpu_target target;
	bool would_regrow = tpu_move_target(&job->record, TPU_CAUSE_REGROW, &target);

	if (patch.cause) {
		make_it_leave(watcher, snapshot, index, patch);
		return true;
	}
	if (tpu_move_is_planned(&job->record, snapshot->now))
		return false;
	if (would_regrow && regrow(watcher, snapshot, index, target))
		return true;
	if (cube && tpu_move_target(&job->record, TPU_CAUSE_DEGRADED, &target) &&
	    fits_now(snapshot, job, granted, target, false)) {
		patch.cause = TPU_CAUSE_DEGRADED;
		snprintf(patch.detail, sizeof(patch.detail), "cube %s is degraded", cube);
	}
	if (patch.cause)
		send_move(watcher, job, &patch);
	return would_regrow || cube;
}

void tpu_watch_move_jobs(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot)
{
	size_t n_jobs = snapshot->jobs.count;
	size_t first = watcher->next_mover;

	watcher->next_mover = 0;
	for (size_t i = 0, n_searches = 0; i < n_jobs && !watcher->next_mover; i++) {
		size_t index = (first + i) % n_jobs;

		if (tpu_watch_may_move(watcher, index) && try_to_move(watcher, snapshot, index) &&
		    ++n_searches == SEARCHES_PER_PASS)
			watcher->next_mover = index + 1;
	}
}
