/* A simulated job's life: arrival, start, interruption, recovery and end. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/array.h"
#include "tools/tpuslice/simulate/engine/run.h"

static bool goes_before(const struct job *a, const struct job *b)
{
	return standing_of(a).priority > standing_of(b).priority;
}

static void enqueue(struct run *run, struct job *job)
{
	size_t place = run->n_queued;

	tpu_array_reserve(&run->queue, &run->queue_capacity, run->n_queued + 1);
	job->queued_at = run->now;
	for (run->n_queued++; place && goes_before(job, run->queue[place - 1]); place--)
		run->queue[place] = run->queue[place - 1];
	run->queue[place] = job;
}

static bool is_arriving(const struct run *run)
{
	if (!run->more_arrivals)
		return false;
	return run->scenario->backlog ? run->n_queued < run->scenario->backlog
				      : run->next_arrival.time <= run->now;
}

void tpu_jobs_admit(struct run *run)
{
	while (is_arriving(run)) {
		struct job *job =
			tpu_alloc(1, sizeof(*job) + run->inventory.n_cubes * sizeof(*job->hosts));

		job->id = ++run->n_arrived;
		job->arrival = run->next_arrival;
		job->arrival.time = run->now;
		job->measured = run->now <= run->measured_until;
		job->work_s = (double)job->arrival.run_s;
		job->size = job->arrival.size;
		run->tally->sizes[job->size].n_jobs += job->measured;
		run->n_unstarted += job->measured;
		enqueue(run, job);
		run->more_arrivals = tpu_workload_next(&run->workload, &run->next_arrival);
		if (!run->more_arrivals)
			run->measured_until = run->now;
	}
}

/* A job on a fallback shape is slower in proportion. */
static double speed_on(const struct job *job, uint32_t size)
{
	return (double)tpu_size_hosts(size) / tpu_size_hosts(job->arrival.size);
}

static time_t restart_s(const struct run *run, const struct job *job)
{
	return job->has_run ? run->scenario->restart_s : 0;
}

static time_t attempt_s(const struct run *run, const struct job *job, uint32_t size)
{
	return restart_s(run, job) + (time_t)ceil(job->work_s / speed_on(job, size));
}

/* Slurm gives a requeued job its whole limit again. No simulated job times out. */
time_t tpu_job_limit_s(const struct run *run, const struct job *job, uint32_t size)
{
	time_t needed_s = attempt_s(run, job, size);

	return needed_s > job->arrival.limit_s ? needed_s : job->arrival.limit_s;
}

static void drop_claim(struct run *run, struct job *job)
{
	for (uint32_t cube = 0; job->has_claim && cube < run->inventory.n_cubes; cube++)
		tpu_board_unclaim(run->board, cube, job->hosts[cube]);
	job->has_claim = false;
}

static uint32_t allocation_of(const struct job *job)
{
	uint32_t cube = 0;

	while (!job->hosts[cube])
		cube++;
	return cube * TPU_CUBE_HOSTS + __builtin_ctz(job->hosts[cube]);
}

/* Frees the job's hosts, and credits it with that much of its time on them. */
static void leave_hosts(struct run *run, struct job *job, time_t useful_s)
{
	time_t measurable_s = run->measured_until - job->ready;
	uint32_t allocation = allocation_of(job);

	if (measurable_s > 0)
		run->tally->useful_host_s += (double)tpu_size_hosts(job->size) *
					     fmin((double)useful_s, (double)measurable_s);
	job->work_s -= (double)useful_s * speed_on(job, job->size);
	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		if (job->hosts[cube])
			tpu_board_vacate(run->board, cube, job->hosts[cube]);
	}
	run->running[allocation] = NULL;
	run->eviction_costs[allocation] = 0;
	tpu_agenda_set(&run->agenda, ALARM_JOB_END * run->n_hosts + allocation, TPU_FOREVER);
}

static time_t time_worked_s(const struct run *run, const struct job *job)
{
	return run->now > job->ready ? run->now - job->ready : 0;
}

/* The work since the last checkpoint is lost. */
static void interrupt(struct run *run, struct job *job)
{
	time_t worked_s = time_worked_s(run, job);

	leave_hosts(run, job, worked_s - worked_s % run->scenario->checkpoint_s);
}

void tpu_job_finish(struct run *run, struct job *job)
{
	leave_hosts(run, job, time_worked_s(run, job));
	free(job);
}

static bool counts_as_hit(const struct run *run, const struct job *job)
{
	return job->recovering && job->hit_at <= run->measured_until &&
	       tpu_size_hosts(job->hit_size) >= TPU_CUBE_HOSTS;
}

static void count_start(struct run *run, const struct job *job)
{
	struct tpu_size_tally *size = &run->tally->sizes[job->arrival.size];
	double wait_s = (double)(run->now - job->arrival.time);

	if (job->measured && !job->has_run) {
		size->n_started++;
		size->wait_s += wait_s;
		size->longest_wait_s = fmax(size->longest_wait_s, wait_s);
		run->n_unstarted--;
	}
	if (!counts_as_hit(run, job))
		return;
	run->tally->n_restarts++;
	run->tally->restart_wait_s += (double)(run->now - job->hit_at);
	run->tally->n_fallbacks += job->size < job->hit_size;
	run->tally->n_instant_restarts += run->now == job->hit_at && job->size >= job->hit_size;
}

static void take_hosts(struct run *run, struct job *job, const struct tpu_placement *placement)
{
	time_t release = run->now + tpu_job_limit_s(run, job, job->size);
	uint32_t allocation;

	memset(job->hosts, 0, run->inventory.n_cubes * sizeof(*job->hosts));
	for (uint32_t i = 0; i < placement->hosts_per_slice; i++)
		tpu_hosts_add(job->hosts, placement->hosts[i]);
	allocation = allocation_of(job);
	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		if (!job->hosts[cube])
			continue;
		tpu_board_occupy(run->board, cube, job->hosts[cube], allocation, release);
		if (is_preemptible(run, job))
			run->board->cubes[cube].borrowed |= job->hosts[cube];
	}
	run->running[allocation] = job;
	run->eviction_costs[allocation] = is_preemptible(run, job) ? placement->hosts_per_slice : 0;
	tpu_agenda_set(&run->agenda, ALARM_JOB_END * run->n_hosts + allocation,
		       run->now + attempt_s(run, job, job->size));
}

void tpu_job_start(struct run *run, size_t place_in_queue, const struct tpu_placement *placement)
{
	struct job *job = run->queue[place_in_queue];

	memmove(&run->queue[place_in_queue], &run->queue[place_in_queue + 1],
		(--run->n_queued - place_in_queue) * sizeof(*run->queue));
	for (uint32_t i = 0; i < placement->n_victims; i++) {
		struct job *victim = run->running[placement->victims[i]];

		run->tally->n_evictions += run->now <= run->measured_until;
		interrupt(run, victim);
		enqueue(run, victim);
	}
	count_start(run, job);
	drop_claim(run, job);
	take_hosts(run, job, placement);
	job->start = run->now;
	job->ready = run->now + restart_s(run, job);
	job->has_run = true;
	job->recovering = false;
}

static time_t claim_end(const struct run *run, const struct job *job)
{
	return tpu_recovery_claim_until(run->scenario->settings, job->hit_at);
}

static void claim_survivors(struct run *run, struct job *job)
{
	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		if ((job->hosts[cube] & run->board->cubes[cube].working) != TPU_WHOLE_CUBE)
			job->hosts[cube] = 0;
		tpu_board_claim(run->board, cube, job->hosts[cube],
				(struct tpu_claimant){ job->id, claim_end(run, job) });
		job->has_claim |= job->hosts[cube] != 0;
	}
}

void tpu_job_hit(struct run *run, struct job *job)
{
	struct tpu_attempt attempt = { .ready = job->start,
				       .end = run->now,
				       .cause = TPU_CAUSE_HARDWARE };
	struct tpu_verdict verdict =
		tpu_recovery_judge(run->scenario->settings, &attempt, job->n_in_a_row);

	interrupt(run, job);
	job->recovering = true;
	job->hit_at = run->now;
	job->hit_size = job->size;
	job->n_in_a_row = verdict.n_in_a_row;
	run->tally->n_hits += counts_as_hit(run, job);
	if (verdict.hold) {
		run->tally->n_held += job->measured;
		free(job);
		return;
	}
	if (is_tpuslice(run))
		claim_survivors(run, job);
	enqueue(run, job);
}

struct trial {
	struct run *run;
	const struct job *job;
};

static uint32_t size_of_target(struct tpu_target target)
{
	return tpu_size_of_hosts(tpu_shape_hosts(target.shape, TPU_HOST_CHIPS));
}

static time_t earliest_start(struct tpu_target target, void *context)
{
	const struct trial *trial = context;
	struct tpu_query query = tpu_site_query(trial->run, trial->job, size_of_target(target));
	struct tpu_placement placement;

	return tpu_site_place(trial->run, &query, &placement) ? placement.start : TPU_FOREVER;
}

void tpu_job_recover(struct run *run, struct job *job)
{
	const struct tpu_config *settings = run->scenario->settings;
	struct tpu_request request = { .generation = run->pod.generation,
				       .topology = run->shapes[job->arrival.size],
				       .min_slices = 1,
				       .max_slices = 1 };
	struct tpu_size_query query = { .last_shape = run->shapes[job->hit_size],
					.now = run->now,
					.fall_back_at = job->hit_at + settings->fallback_after_s,
					.earliest_start = earliest_start,
					.context = &(struct trial){ run, job } };
	struct tpu_sizes sizes =
		tpu_sizes_of(&request, &settings->default_fallback, TPU_HOST_CHIPS);

	if (run->now >= claim_end(run, job))
		drop_claim(run, job);
	else if (job->has_claim)
		wake_by(run, claim_end(run, job));
	if (sizes.n_targets > 1) {
		job->size = size_of_target(tpu_sizes_choose(&sizes, &query));
		wake_by(run, query.fall_back_at + 1);
	}
}
