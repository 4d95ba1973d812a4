/*
 * One pass over the queue, standing in for Slurm's schedulers: jobs start in order, the first that
 * cannot gets a plan, and later ones start if they do not disturb that plan (EASY backfill).
 */
#include "tools/tpuslice/simulate/engine/run.h"

#define MAX_JOBS_TESTED 500 /* Slurm's default bf_max_job_test */

struct pass {
	bool has_plan;
	time_t planned_start;
	uint16_t planned[TPU_MAX_POD_CUBES];
	uint32_t n_idle;
	/* Per size, the shortest limit that was refused: a longer one need not be tried. */
	time_t refused_limit_s[TPU_MAX_SIZES];
};

static void take_stock(struct run *run, struct pass *pass)
{
	pass->n_idle = 0;
	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		const struct tpu_cube_state *state = &run->board->cubes[cube];

		pass->n_idle += __builtin_popcount(state->working & ~state->busy);
	}
	if (is_tpuslice(run) && run->scenario->settings->spare_cubes)
		tpu_board_choose_spares(run->board, run->scenario->settings->spare_cubes);
}

/* To a claim, a spare or a closed cube, which an earlier job of its size may have lacked. */
static bool has_own_rights(const struct run *run, const struct job *job)
{
	return job->has_run || (is_tpuslice(run) && tpu_clearing_is_for(run->clearing, job->id));
}

static bool is_worth_trying(const struct run *run, const struct pass *pass, const struct job *job)
{
	time_t refused_limit_s = pass->refused_limit_s[job->size];

	if (tpu_size_hosts(job->size) > pass->n_idle && !may_preempt(run, job))
		return false;
	return !refused_limit_s || job->arrival.limit_s < refused_limit_s ||
	       has_own_rights(run, job);
}

static bool place(struct run *run, const struct job *job, struct tpu_query *query,
		  struct tpu_placement *placement)
{
	struct tpu_shape shapes[] = { run->shapes[job->arrival.size], query->shape };

	if (!has_range(job) || job->recovering)
		return tpu_site_place(run, query, placement);
	return tpu_place_largest(run->board, query, shapes, TPU_COUNT(shapes), placement) == TPU_OK;
}

static bool place_now(struct run *run, struct pass *pass, const struct job *job,
		      struct tpu_placement *placement)
{
	struct tpu_query query = tpu_site_query(run, job, job->size);
	bool disturbs = pass->has_plan && run->now + query.duration_s > pass->planned_start;
	uint16_t allowed[TPU_MAX_POD_CUBES];

	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		const struct tpu_cube_state *state = &run->board->cubes[cube];

		allowed[cube] = state->working &
				(query.eviction_costs ? TPU_WHOLE_CUBE : ~state->busy) &
				(disturbs ? ~pass->planned[cube] : TPU_WHOLE_CUBE);
	}
	query.allowed = allowed;
	query.not_after = run->now;
	if (place(run, job, &query, placement))
		return true;
	if (!has_own_rights(run, job))
		pass->refused_limit_s[job->size] = query.duration_s;
	return false;
}

/* Saves the time of making a plan that nothing could disturb. */
static bool could_backfill(const struct run *run, const struct pass *pass, size_t place_in_queue)
{
	if (is_tpuslice(run) && run->scenario->ranges && pass->n_idle)
		return true;
	for (size_t i = place_in_queue + 1; i < run->n_queued && i < MAX_JOBS_TESTED; i++) {
		const struct job *job = run->queue[i];

		if (job->recovering || may_preempt(run, job) ||
		    tpu_size_hosts(job->size) <= pass->n_idle)
			return true;
	}
	return false;
}

/* A job that could not start even on an empty pod, for want of sound cubes, holds nobody up. */
static void plan(struct run *run, struct pass *pass, const struct job *job)
{
	struct tpu_query query = tpu_site_query(run, job, job->size);
	struct tpu_placement placement;

	if (!place(run, job, &query, &placement))
		return;
	pass->has_plan = true;
	pass->planned_start = placement.start;
	for (uint32_t i = 0; i < placement.hosts_per_slice; i++)
		tpu_hosts_add(pass->planned, placement.hosts[i]);
}

static bool query_of_waiter(const struct tpu_waiter *waiter, void *run, struct tpu_query *query)
{
	const struct job *job = waiter->job;

	*query = tpu_site_query(run, job, job->size);
	return true;
}

static void review_clearing(struct run *run)
{
	if (!is_tpuslice(run))
		return;
	for (size_t i = 0; i < run->n_queued && i < MAX_JOBS_TESTED; i++) {
		struct job *job = run->queue[i];
		struct tpu_waiter waiter = { .job = job,
					     .n_hosts = tpu_size_hosts(job->size),
					     .standing = standing_of(job) };

		tpu_clearing_offer(run->clearing, &waiter, run->now);
	}
	tpu_clearing_review(run->clearing, run->board, query_of_waiter, run);
}

/* Only for the job that is next in line, since another could lose the cube to it. */
static bool place_after_moves(struct run *run, struct pass *pass, const struct job *job,
			      struct tpu_placement *placement)
{
	return is_tpuslice(run) && run->scenario->moves && !pass->has_plan &&
	       tpu_size_hosts(job->size) <= pass->n_idle && tpu_bend_defragment(run, job) &&
	       place_now(run, pass, job, placement);
}

void tpu_schedule(struct run *run)
{
	struct pass pass = { 0 };

	tpu_jobs_admit(run);
	take_stock(run, &pass);
	review_clearing(run);
	for (size_t i = 0; i < run->n_queued && i < MAX_JOBS_TESTED;) {
		struct job *job = run->queue[i];
		struct tpu_placement placement;
		bool changes_rules;

		if (job->recovering && is_tpuslice(run))
			tpu_job_recover(run, job);
		if (!(is_worth_trying(run, &pass, job) && place_now(run, &pass, job, &placement)) &&
		    !place_after_moves(run, &pass, job, &placement)) {
			if (!pass.has_plan && !could_backfill(run, &pass, i))
				return;
			if (!pass.has_plan)
				plan(run, &pass, job);
			i++;
			continue;
		}
		changes_rules = placement.n_victims || tpu_clearing_is_for(run->clearing, job->id);
		tpu_job_start(run, i, &placement);
		tpu_jobs_admit(run);
		if (changes_rules) {
			review_clearing(run);
			pass = (struct pass){ 0 };
			i = 0;
		}
		take_stock(run, &pass);
	}
	/* What a job leaves behind may let another start. */
	if (is_tpuslice(run) && run->scenario->ranges && pass.n_idle &&
	    tpu_bend_regrow(run, pass.planned, pass.planned_start))
		wake_by(run, run->now + 1);
}
