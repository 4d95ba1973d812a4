/* The watcher's part: moving running jobs, to free a cube or to let them grow. */
#include "tools/tpuslice/simulate/engine/run.h"

static uint32_t list_movers(struct run *run)
{
	uint32_t n_movers = 0;

	for (uint32_t allocation = 0; allocation < run->n_hosts; allocation++) {
		const struct job *job = run->running[allocation];

		if (job && job->willing && job->size < TPU_SUB_CUBE_SIZES)
			run->movers[n_movers++] = (struct tpu_mover){
				.allocation = allocation,
				.n_moves = job->n_moves,
				.since = job->start,
				.query = tpu_site_query(run, job, job->size),
			};
	}
	return n_movers;
}

bool tpu_bend_defragment(struct run *run, const struct job *waiter)
{
	struct tpu_query query = tpu_site_query(run, waiter, waiter->size);
	uint16_t waiter_hosts[TPU_MAX_POD_CUBES];
	struct tpu_move_plan plan = { .waiter_hosts = waiter_hosts };
	struct tpu_defragmenting problem = { .waiter = &query,
					     .movers = run->movers,
					     .n_movers = list_movers(run),
					     .n_allocations = run->n_hosts,
					     .restart_s = run->scenario->restart_s };

	if (!tpu_defragment(run->board, &problem, &plan))
		return false;
	for (const struct tpu_move *move = plan.moves; move < plan.moves + plan.n_moves; move++) {
		struct job *job = run->running[move->mover->allocation];
		struct tpu_placement placement = { .n_slices = 1, .hosts = run->hosts };

		tpu_for_each_place(place, move->hosts)
			run->hosts[placement.hosts_per_slice++] =
				move->cube * TPU_CUBE_HOSTS + place;
		job->n_moves++;
		run->tally->n_moved += run->now <= run->measured_until;
		tpu_job_move(run, job, &placement);
	}
	return true;
}

static time_t release_of(const struct run *run, uint32_t host)
{
	return run->board->cubes[host / TPU_CUBE_HOSTS]
		.release[TPU_CUBE_HOSTS + host % TPU_CUBE_HOSTS];
}

static bool regrow(struct run *run, uint32_t allocation, const uint16_t *planned,
		   time_t planned_start)
{
	struct job *job = run->running[allocation];
	struct tpu_query query = tpu_site_query(run, job, job->arrival.size);
	bool disturbs = run->now + query.duration_s > planned_start;
	time_t release = release_of(run, allocation);
	uint16_t allowed[TPU_MAX_POD_CUBES];
	struct tpu_placement placement;
	uint32_t n_allowed = 0;
	bool fits;

	if (!tpu_growth_pays(tpu_size_hosts(job->size), tpu_size_hosts(job->arrival.size),
			     release - run->now, run->scenario->restart_s))
		return false;
	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		const struct tpu_cube_state *state = &run->board->cubes[cube];

		allowed[cube] = state->working & (~state->busy | job->hosts[cube]) &
				(disturbs ? ~planned[cube] : TPU_WHOLE_CUBE);
		n_allowed += __builtin_popcount(allowed[cube]);
	}
	if (n_allowed < tpu_size_hosts(job->arrival.size))
		return false;
	query.allowed = allowed;
	query.not_after = run->now;
	query.eviction_costs = NULL;
	tpu_job_set_aside(run, job);
	fits = tpu_site_place(run, &query, &placement);
	tpu_job_occupy(run, job, release);
	if (fits) {
		run->tally->n_regrown += run->now <= run->measured_until;
		tpu_job_move(run, job, &placement);
	}
	return fits;
}

bool tpu_bend_regrow(struct run *run, const uint16_t *planned, time_t planned_start)
{
	bool any = false;

	for (uint32_t allocation = 0; allocation < run->n_hosts; allocation++) {
		const struct job *job = run->running[allocation];

		if (job && has_range(job) && job->size < job->arrival.size && job->start < run->now)
			any |= regrow(run, allocation, planned, planned_start);
	}
	return any;
}
