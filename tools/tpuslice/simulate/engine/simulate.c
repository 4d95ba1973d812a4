/* The clock: moves from one event to the next, and schedules after each. */
#include <stdlib.h>

#include "tools/tpuslice/simulate/engine/run.h"

#define EVENTS_PER_PROGRESS 1024

static void change_host(struct run *run, uint32_t host)
{
	struct tpu_cube_state *state = &run->board->cubes[host / TPU_CUBE_HOSTS];
	struct tpu_outages *outages = &run->outages[host];
	uint16_t mask = tpu_run_mask(host, 1);

	state->working ^= mask;
	if (state->working & mask) {
		run->n_down--;
		tpu_outages_advance(run->scenario, outages);
		tpu_agenda_set(&run->agenda, host, outages->current.start);
		return;
	}
	run->n_down++;
	tpu_agenda_set(&run->agenda, host, outages->current.end);
	if (state->busy & mask)
		tpu_job_hit(run, run->running[state->allocation[host % TPU_CUBE_HOSTS]]);
}

static void ring_alarms(struct run *run)
{
	for (struct tpu_alarm alarm; (alarm = tpu_agenda_next(&run->agenda)).time <= run->now;) {
		struct job *job = run->running[alarm.id % run->n_hosts];

		if (alarm.id / run->n_hosts == ALARM_HOST)
			change_host(run, alarm.id);
		else if (job->will_hang)
			tpu_job_hang(run, job);
		else
			tpu_job_finish(run, job);
	}
}

static time_t earlier(time_t a, time_t b)
{
	return a < b ? a : b;
}

static time_t next_event(const struct run *run)
{
	time_t next = earlier(run->wake_at, tpu_agenda_next(&run->agenda).time);

	if (run->more_arrivals && !run->scenario->backlog)
		next = earlier(next, run->next_arrival.time);
	return run->now < run->measured_until ? earlier(next, run->measured_until) : next;
}

static double share_done(const struct run *run)
{
	if (run->scenario->jobs)
		return (double)(run->n_arrived - run->n_unstarted) /
		       (double)run->scenario->jobs->n_jobs;
	return (double)earlier(run->now, run->measured_until) / (double)run->measured_until;
}

static void count_unused_hosts(struct run *run, double span_s)
{
	bool clears = false;
	uint32_t n_idle = 0;

	run->tally->down_host_s += run->n_down * span_s;
	for (uint32_t cube = 0; cube < run->inventory.n_cubes; cube++) {
		const struct tpu_cube_state *state = &run->board->cubes[cube];

		n_idle += __builtin_popcount(state->working & ~state->busy);
		clears |= state->closure != NULL;
	}
	run->tally->cleared_host_s += clears ? n_idle * span_s : 0;
}

static void play(struct run *run)
{
	const time_t grace_s = (time_t)TPU_GRACE_DAYS * TPU_DAY_S;
	time_t last_arrival = 0;

	for (uint64_t n_events = 0;; n_events++) {
		uint32_t n_arrived = run->n_arrived;
		time_t next;

		if (run->scenario->progress && n_events % EVENTS_PER_PROGRESS == 0)
			run->scenario->progress(share_done(run), run->scenario->progress_context);
		run->wake_at = TPU_FOREVER;
		ring_alarms(run);
		tpu_schedule(run);
		if (run->n_arrived > n_arrived)
			last_arrival = run->now;
		/* A backlog of jobs that never start would hold up the rest of a trace for ever. */
		if (run->scenario->backlog && run->measured_until == TPU_FOREVER &&
		    (next_event(run) == TPU_FOREVER || run->now - last_arrival > 12 * grace_s))
			run->measured_until = run->now;
		next = next_event(run);
		if (run->now < run->measured_until)
			count_unused_hosts(run, (double)(next - run->now));
		else if (!run->n_unstarted || next > run->measured_until + grace_s)
			return;
		run->now = next;
	}
}

static void set_up(struct run *run, uint64_t seed)
{
	run->workload = tpu_workload_start(run->scenario, seed);
	run->outages = tpu_alloc(run->n_hosts, sizeof(*run->outages));
	run->running = tpu_alloc(run->n_hosts, sizeof(*run->running));
	run->eviction_costs = tpu_alloc(run->n_hosts, sizeof(*run->eviction_costs));
	run->deformed_at = tpu_alloc(run->n_hosts, sizeof(*run->deformed_at));
	run->movers = tpu_alloc(run->n_hosts, sizeof(*run->movers));
	tpu_agenda_init(&run->agenda, ALARM_GROUPS * run->n_hosts);
	tpu_site_build(run);
	tpu_outages_start(run->scenario, seed, run->outages);
	for (uint32_t host = 0; host < run->n_hosts; host++)
		tpu_agenda_set(&run->agenda, host, run->outages[host].current.start);
	run->more_arrivals = tpu_workload_next(&run->workload, &run->next_arrival);
}

static void tear_down(struct run *run)
{
	for (uint32_t allocation = 0; run->running && allocation < run->n_hosts; allocation++) {
		if (run->running[allocation])
			tpu_job_finish(run, run->running[allocation]);
	}
	for (size_t i = 0; i < run->n_queued; i++)
		tpu_job_abandon(run, run->queue[i]);
	tpu_site_clear(run);
	tpu_agenda_clear(&run->agenda);
	free(run->store);
	free(run->deformed_at);
	free(run->movers);
	free(run->outages);
	free(run->running);
	free(run->eviction_costs);
}

/* What is left of a trace that was given up on never started either. */
static void count_unread_jobs(struct run *run)
{
	while (run->scenario->jobs && run->more_arrivals) {
		run->tally->sizes[run->next_arrival.size].n_jobs++;
		run->more_arrivals = tpu_workload_next(&run->workload, &run->next_arrival);
	}
	run->tally->n_too_large += run->workload.n_too_large;
}

enum tpu_status tpu_simulate(const struct tpu_scenario *scenario, enum tpu_policy policy,
			     uint64_t seed, struct tpu_tally *tally, struct tpu_error *err)
{
	struct run run = {
		.scenario = scenario,
		.policy = policy,
		.tally = tally,
		.seed = seed,
		.n_hosts = scenario->n_cubes * TPU_CUBE_HOSTS,
		.now = 1, /* placement takes 0 for "no time" */
		.measured_until =
			scenario->jobs ? TPU_FOREVER : (time_t)scenario->n_days * TPU_DAY_S,
	};

	set_up(&run, seed);
	if (run.more_arrivals) {
		play(&run);
		count_unread_jobs(&run);
		tally->capacity_host_s += (double)run.n_hosts * (double)run.measured_until;
	}
	tear_down(&run);
	if (!run.n_arrived)
		return tpu_fail(err, TPU_NEVER_FITS, "every job is larger than the pod's %u hosts",
				run.n_hosts);
	return TPU_OK;
}
