/* A simulated job's life: arrival, start, interruption, recovery and end. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/array.h"
#include "tools/tpuslice/simulate/engine/draw.h"
#include "tools/tpuslice/simulate/engine/run.h"

#define STREAM_FIRST_JOB (1U << 20)
#define FOLLOWED_RUN_S ((time_t)100 * 365 * TPU_DAY_S)

static bool goes_before(const struct job *a, const struct job *b)
{
	return standing_of(a).priority > standing_of(b).priority;
}

static void append(struct run *run, struct job *job)
{
	size_t head = run->store ? (size_t)(run->queue - run->store) : 0;

	tpu_array_reserve(&run->store, &run->store_capacity, head + run->n_queued + 1);
	run->queue = run->store + head;
	run->queue[run->n_queued++] = job;
	job->queued_at = run->now;
}

/* The job's start left room before the head. */
static void requeue(struct run *run, struct job *job)
{
	size_t place = 0;

	run->queue--;
	for (; place < run->n_queued && goes_before(run->queue[place + 1], job); place++)
		run->queue[place] = run->queue[place + 1];
	run->queue[place] = job;
	run->n_queued++;
	job->queued_at = run->now;
	if (has_range(job))
		job->size = job->least_size;
}

static struct job *dequeue(struct run *run, size_t place)
{
	struct job *job = run->queue[place];

	memmove(run->queue + 1, run->queue, place * sizeof(*run->queue));
	run->queue++;
	run->n_queued--;
	return job;
}

static bool is_arriving(const struct run *run)
{
	if (!run->more_arrivals)
		return false;
	return run->scenario->backlog ? run->n_queued < run->scenario->backlog
				      : run->next_arrival.time <= run->now;
}

/* The smallest slice with at least half the hosts. */
static uint32_t half_of(const struct run *run, uint32_t size)
{
	uint32_t half = tpu_size_of_hosts((tpu_size_hosts(size) + 1) / 2);

	while (half < size && !run->shapes[half].n_axes)
		half++;
	return half;
}

static struct job *admit(struct run *run, struct tpu_arrival arrival, bool willing)
{
	struct job *job = tpu_alloc(1, sizeof(*job) + run->inventory.n_cubes * sizeof(*job->hosts));
	bool bends = willing && is_tpuslice(run) && run->scenario->ranges;

	job->id = ++run->n_arrived;
	job->arrival = arrival;
	job->arrival.time = run->now;
	job->measured = run->now <= run->measured_until;
	job->willing = willing;
	job->work_s = (double)arrival.run_s;
	job->size = job->least_size = bends ? half_of(run, arrival.size) : arrival.size;
	job->random = draw_stream(run->seed, STREAM_FIRST_JOB + job->id);
	run->tally->sizes[arrival.size].n_jobs += job->measured;
	run->tally->willing.n_jobs += job->measured && willing;
	run->n_unstarted += job->measured;
	append(run, job);
	return job;
}

void tpu_jobs_admit(struct run *run)
{
	double share = run->scenario->willing_share;

	if (!run->n_arrived && run->scenario->followed_hosts) {
		struct tpu_arrival arrival = { .run_s = FOLLOWED_RUN_S,
					       .size = tpu_size_of_hosts(
						       run->scenario->followed_hosts) };

		admit(run, arrival, false)->followed = true;
	}
	while (is_arriving(run)) {
		admit(run, run->next_arrival,
		      floor(share * (run->n_arrived + 1)) > floor(share * run->n_arrived));
		run->more_arrivals = tpu_workload_next(&run->workload, &run->next_arrival);
		if (!run->more_arrivals)
			run->measured_until = run->now;
	}
}

/* A job on a smaller shape is slower in proportion. */
static double speed_on(const struct job *job, uint32_t size)
{
	return (double)tpu_size_hosts(size) / tpu_size_hosts(job->arrival.size);
}

static time_t restart_s(const struct run *run, const struct job *job)
{
	return job->has_run ? run->scenario->restart_s : 0;
}

static time_t working_s(const struct job *job, uint32_t size)
{
	return (time_t)ceil(job->work_s / speed_on(job, size));
}

/*
 * Slurm gives a requeued job its whole limit again. No simulated job times out, so the one limit of
 * a job with a range does for its smallest shape.
 */
time_t tpu_job_limit_s(const struct run *run, const struct job *job, uint32_t size)
{
	const struct tpu_scenario *scenario = run->scenario;
	time_t needed_s = scenario->lag_s + scenario->deform_s + scenario->form_s +
			  restart_s(run, job) + working_s(job, MIN(size, job->least_size));

	return MAX(needed_s, job->arrival.limit_s);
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

void tpu_job_occupy(struct run *run, const struct job *job, time_t release)
{
	uint32_t allocation = allocation_of(job);

	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		if (!job->hosts[cube])
			continue;
		tpu_board_occupy(run->board, cube, job->hosts[cube], allocation, release);
		if (is_preemptible(run, job))
			run->board->cubes[cube].borrowed |= job->hosts[cube];
	}
}

void tpu_job_set_aside(struct run *run, const struct job *job)
{
	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		if (job->hosts[cube])
			tpu_board_vacate(run->board, cube, job->hosts[cube]);
	}
}

/* Books the part of a span of the job's time that is measured. */
static void book(struct run *run, const struct job *job, enum tpu_use use, time_t from,
		 time_t until)
{
	double host_s = (double)tpu_size_hosts(job->last_size) *
			(double)MAX(MIN(until, run->measured_until) - from, 0);

	if (use == TPU_USE_WORK)
		run->tally->useful_host_s += host_s;
	if (job->followed || !run->scenario->followed_hosts)
		run->tally->use_host_s[use] += host_s;
}

/* Frees the job's hosts, and credits it with that much of its time on them. */
static void leave_hosts(struct run *run, struct job *job, time_t useful_s)
{
	uint32_t allocation = allocation_of(job);

	book(run, job, job->hung ? TPU_USE_HUNG : TPU_USE_FORMING, job->start,
	     MIN(job->launch, run->now));
	book(run, job, TPU_USE_RESTARTING, job->launch, MIN(job->ready, run->now));
	book(run, job, TPU_USE_WORK, job->ready, job->ready + useful_s);
	book(run, job, TPU_USE_REDONE, job->ready + useful_s, run->now);
	job->work_s -= (double)useful_s * speed_on(job, job->size);
	tpu_job_set_aside(run, job);
	run->running[allocation] = NULL;
	run->eviction_costs[allocation] = 0;
	tpu_agenda_set(&run->agenda, ALARM_JOB_END * run->n_hosts + allocation, TPU_FOREVER);
}

static void deform(struct run *run, const struct job *job, time_t from)
{
	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		tpu_for_each_place(place, job->hosts[cube])
			run->deformed_at[cube * TPU_CUBE_HOSTS + place] =
				from + run->scenario->deform_s;
	}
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
	deform(run, job, run->now);
	free(job);
}

void tpu_job_abandon(struct run *run, struct job *job)
{
	if (job->has_run)
		book(run, job, TPU_USE_WAITING, job->queued_at, run->now);
	free(job);
}

static bool counts_as_hit(const struct run *run, const struct job *job)
{
	return job->recovering && job->hit_at <= run->measured_until &&
	       tpu_size_hosts(job->last_size) >= TPU_CUBE_HOSTS;
}

static void count_wait(struct tpu_size_tally *tally, double wait_s)
{
	tally->n_started++;
	tally->wait_s += wait_s;
	tally->longest_wait_s = fmax(tally->longest_wait_s, wait_s);
}

static void count_start(struct run *run, const struct job *job)
{
	double wait_s = (double)(run->now - job->arrival.time);

	if (job->has_run) {
		book(run, job, TPU_USE_WAITING, job->queued_at, run->now);
	} else if (job->measured) {
		count_wait(&run->tally->sizes[job->arrival.size], wait_s);
		if (job->willing)
			count_wait(&run->tally->willing, wait_s);
		run->n_unstarted--;
	}
	if (!counts_as_hit(run, job))
		return;
	run->tally->n_restarts++;
	run->tally->restart_wait_s += (double)(run->now - job->hit_at);
	run->tally->n_fallbacks += job->size < job->last_size;
	run->tally->n_instant_restarts += run->now == job->hit_at && job->size >= job->last_size;
}

/* Sets the job's alarm for its end, or for a hang before that. */
static void set_alarm(struct run *run, struct job *job, uint32_t allocation)
{
	double mean_s = run->scenario->mean_hang_s / tpu_size_hosts(job->size);
	time_t left_s = working_s(job, job->size);
	double sound_s = mean_s ? ceil(draw_exponential(&job->random, mean_s)) : INFINITY;

	job->will_hang = sound_s < (double)left_s;
	tpu_agenda_set(&run->agenda, ALARM_JOB_END * run->n_hosts + allocation,
		       job->ready + (job->will_hang ? (time_t)sound_s : left_s));
}

static void begin_attempt(struct run *run, struct job *job, time_t launch, bool hung)
{
	time_t release = (hung ? launch : run->now) + tpu_job_limit_s(run, job, job->size);
	uint32_t allocation = allocation_of(job);

	tpu_job_occupy(run, job, release);
	run->running[allocation] = job;
	run->eviction_costs[allocation] = is_preemptible(run, job) ? tpu_size_hosts(job->size) : 0;
	job->last_size = job->size;
	job->start = run->now;
	job->launch = launch;
	job->hung = hung;
	job->ready = launch + restart_s(run, job);
	job->has_run = true;
	job->recovering = false;
	set_alarm(run, job, allocation);
}

/* A slice waits for the deform of its own hosts, and of no others. */
static void take_hosts(struct run *run, struct job *job, const struct tpu_placement *placement)
{
	time_t forms_at =
		job->recovering ? MAX(run->now, job->hit_at + run->scenario->lag_s) : run->now;

	memset(job->hosts, 0, run->inventory.n_cubes * sizeof(*job->hosts));
	for (uint32_t i = 0; i < placement->hosts_per_slice; i++) {
		tpu_hosts_add(job->hosts, placement->hosts[i]);
		forms_at = MAX(forms_at, run->deformed_at[placement->hosts[i]]);
	}
	begin_attempt(run, job, forms_at + run->scenario->form_s, false);
}

void tpu_job_start(struct run *run, size_t place_in_queue, const struct tpu_placement *placement)
{
	struct job *job = dequeue(run, place_in_queue);

	for (uint32_t i = 0; i < placement->n_victims; i++) {
		struct job *victim = run->running[placement->victims[i]];

		run->tally->n_evictions += run->now <= run->measured_until;
		interrupt(run, victim);
		deform(run, victim, run->now);
		requeue(run, victim);
	}
	if (has_range(job))
		job->size = tpu_size_of_hosts(placement->hosts_per_slice);
	count_start(run, job);
	drop_claim(run, job);
	take_hosts(run, job, placement);
}

void tpu_job_move(struct run *run, struct job *job, const struct tpu_placement *placement)
{
	leave_hosts(run, job, time_worked_s(run, job));
	deform(run, job, run->now);
	job->size = tpu_size_of_hosts(placement->hosts_per_slice);
	take_hosts(run, job, placement);
}

/* It restarts in place, with its slice still formed. */
void tpu_job_hang(struct run *run, struct job *job)
{
	run->tally->n_hangs += run->now <= run->measured_until &&
			       (job->followed || !run->scenario->followed_hosts);
	interrupt(run, job);
	begin_attempt(run, job, run->now + run->scenario->watchdog_s, true);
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
	deform(run, job, run->now + run->scenario->lag_s);
	job->recovering = true;
	job->hit_at = run->now;
	job->n_in_a_row = verdict.n_in_a_row;
	run->tally->n_hits += counts_as_hit(run, job);
	/* Whoever follows a job would release it. */
	if (verdict.hold && !job->followed) {
		run->tally->n_held += job->measured;
		free(job);
		return;
	}
	if (is_tpuslice(run))
		claim_survivors(run, job);
	requeue(run, job);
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
	struct tpu_size_query query = { .last_shape = run->shapes[job->last_size],
					.now = run->now,
					.fall_back_at = job->hit_at + settings->fallback_after_s,
					.earliest_start = earliest_start,
					.context = &(struct trial){ run, job } };
	struct tpu_sizes sizes;

	if (has_range(job))
		request.smaller =
			(struct tpu_smaller_shapes){ 1,
						     .shapes = { run->shapes[job->least_size] } };
	sizes = tpu_sizes_of(&request, &settings->default_fallback, TPU_HOST_CHIPS);

	tpu_sizes_cap(&sizes, &request, query.last_shape);
	if (run->now >= claim_end(run, job))
		drop_claim(run, job);
	else if (job->has_claim)
		wake_by(run, claim_end(run, job));
	if (sizes.n_targets > 1) {
		job->size = size_of_target(tpu_sizes_choose(&sizes, &query));
		wake_by(run, query.fall_back_at + 1);
	}
}
