/* Finds running jobs that could regrow, or leave a degraded cube. slurmctld has the last word. */
#include <stdlib.h>

#include "lib/policy/placement/grant.h"
#include "lib/policy/recovery/sizes.h"
#include "tools/tpuslice/watch/watcher.h"

/* Each search is a placement, and the next pass goes on where this one stopped. */
#define SEARCHES_PER_PASS 32

/* Only slices of whole cubes use optical links. */
static bool wants_health(const struct tpu_config *config, const struct tpu_job_record *record)
{
	return tpu_query_of_record(record, config->default_health).healthy_only &&
	       tpu_shape_hosts(record->grant.shape, record->chips_per_host) >= TPU_CUBE_HOSTS;
}

bool tpu_watch_may_move(const struct tpu_config *config, const struct tpu_job *job)
{
	struct tpu_target target;

	return job->has_record && job->state == TPU_JOB_RUNNING && !job->configuring &&
	       job->requeue && !job->cron && job->record.recovery.phase == TPU_PHASE_RUNNING &&
	       (tpu_move_target(&job->record, TPU_CAUSE_REGROW, &target) ||
		wants_health(config, &job->record));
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

static bool fits_now(const struct tpu_snapshot *snapshot, const struct tpu_job *job,
		     const struct tpu_granted *granted, struct tpu_target target)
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
	asked.query.not_after = snapshot->now;
	for (size_t i = 0; i < granted->n_hosts; i++)
		tpu_board_vacate(board, granted->hosts[i] / TPU_CUBE_HOSTS,
				 tpu_run_mask(granted->hosts[i], 1));
	fits = tpu_place(board, &asked.query, &placement) == TPU_OK;
	for (size_t i = 0; i < granted->n_hosts; i++)
		tpu_board_occupy(board, granted->hosts[i] / TPU_CUBE_HOSTS,
				 tpu_run_mask(granted->hosts[i], 1), job - snapshot->jobs.items,
				 job->end_time > snapshot->now ? job->end_time : snapshot->now + 1);
	free(asked.masks);
	return fits;
}

/* Returns whether it searched. */
static bool try_to_move(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot,
			size_t index)
{
	const struct tpu_job *job = &snapshot->jobs.items[index];
	const struct tpu_granted *granted = &watcher->granted[index];
	struct tpu_patch patch = { .restart_count = job->restart_count };
	const char *cube = wants_health(snapshot->config, &job->record)
				   ? degraded_cube(snapshot, granted)
				   : NULL;
	struct tpu_target target;
	bool would_regrow = tpu_move_target(&job->record, TPU_CAUSE_REGROW, &target);

	if (would_regrow && fits_now(snapshot, job, granted, target)) {
		patch.cause = TPU_CAUSE_REGROW;
		snprintf(patch.detail, sizeof(patch.detail), "regrowing to %s",
			 tpu_shape_name(target.shape).text);
	} else if (cube && tpu_move_target(&job->record, TPU_CAUSE_DEGRADED, &target) &&
		   fits_now(snapshot, job, granted, target)) {
		patch.cause = TPU_CAUSE_DEGRADED;
		snprintf(patch.detail, sizeof(patch.detail), "cube %s is degraded", cube);
	}
	/* slurmctld refuses if Slurm has other plans for those hosts. */
	if (patch.cause && tpu_job_patch(job->id, &patch, NULL) == TPU_OK)
		tpu_site_log(&watcher->site, job->id, "ending attempt %u: %s", patch.restart_count,
			     patch.detail);
	return would_regrow || cube;
}

void tpu_watch_move_jobs(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot)
{
	size_t n_jobs = snapshot->jobs.count;
	size_t first = watcher->next_mover;

	watcher->next_mover = 0;
	for (size_t i = 0, n_searches = 0; i < n_jobs && !watcher->next_mover; i++) {
		size_t index = (first + i) % n_jobs;

		if (tpu_watch_may_move(snapshot->config, &snapshot->jobs.items[index]) &&
		    try_to_move(watcher, snapshot, index) && ++n_searches == SEARCHES_PER_PASS)
			watcher->next_mover = index + 1;
	}
}
