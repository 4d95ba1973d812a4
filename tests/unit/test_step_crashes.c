/*
 * A seeded search over orders of events, against a small model of Slurm and of one job's host.
 * slurmctld may be killed between any two actions, and then falls back to what it last saved.
 */
#include <stdlib.h>

#include "lib/policy/recovery/step.h"
#include "tests/unit/suite.h"

#define SEEDS 3000
#define MOVES 120
#define CALM_MOVES 3000
#define MAX_RESTARTS 200
#define NEVER INT64_MAX

static const struct tpu_config config = { .checkpoint_time_s = 5,
					  .max_recoveries = MAX_RESTARTS,
					  .progress_time_s = 600 };

/* All that slurmctld keeps, and may lose. */
struct controller {
	enum {
		PENDING,
		RUNNING,
		FINISHED
	} job;
	enum tpu_cause finished_by;
	bool completing;
	bool configuring;
	bool delayed;
	uint32_t restart_count;
	bool has_attempt;
	struct tpu_state state;
};

struct journal {
	bool has_entry;
	struct tpu_attempt attempt;
	bool launched;
	enum tpu_cause finished_by;
};

struct host {
	enum {
		NO_SCRIPT,
		SCRIPT_RUNS,
		SCRIPT_STOPPED
	} script;
	bool steps_run;
	bool interrupted;
	uint32_t restart_count;
	uint8_t n_runs[MAX_RESTARTS];
};

struct world {
	unsigned seed;
	unsigned short dice[3];
	int64_t now_ms;
	int64_t timer_ms;
	bool calm;
	bool killed;
	bool finished_for_good;
	struct controller live, saved;
	struct journal journal;
	struct host host;
	uint32_t phases_seen;
};

#define CHECK(world, condition)                                                                    \
	do {                                                                                       \
		if (!(condition))                                                                  \
			ck_abort_msg("seed %u: %s", (world)->seed, #condition);                    \
	} while (0)

static bool one_in(struct world *world, long n)
{
	return nrand48(world->dice) % n == 0;
}

static void execute(struct world *world, struct tpu_event event);

static void end_job(struct world *world, enum tpu_cause cause)
{
	struct controller *live = &world->live;
	bool requeues = cause == TPU_CAUSE_REQUEUED;

	live->job = requeues ? PENDING : FINISHED;
	live->finished_by = requeues ? TPU_CAUSE_NONE : cause;
	live->restart_count += requeues;
	live->completing = true;
	live->delayed = requeues;
	live->configuring = false;
	execute(world, (struct tpu_event){ TPU_EVENT_ENDED, cause, "", .slurms_cause = cause });
}

static void apply(struct world *world, enum tpu_action action)
{
	struct controller *live = &world->live;
	struct host *host = &world->host;
	uint32_t count = live->state.attempt.restart_count + (action == TPU_DO_COUNT_RESTART);

	if (action == TPU_DO_TAKE_COUNT || action == TPU_DO_COUNT_RESTART) {
		live->restart_count = count > live->restart_count ? count : live->restart_count;
		live->delayed = live->job == PENDING;
	} else if (action == TPU_DO_LIFT_DELAY) {
		live->delayed = false;
	} else if (action == TPU_DO_STOP_SCRIPT && host->script) {
		host->script = SCRIPT_STOPPED;
	} else if (action == TPU_DO_KILL_SCRIPT) {
		host->script = NO_SCRIPT;
	} else if ((action == TPU_DO_WARN_STEPS || action == TPU_DO_KILL_STEPS) &&
		   host->steps_run) {
		CHECK(world, host->script != SCRIPT_RUNS);
		host->steps_run = action == TPU_DO_WARN_STEPS && one_in(world, 2);
		host->interrupted = true;
	} else if (action == TPU_DO_END_ATTEMPT && live->job == RUNNING) {
		end_job(world, TPU_CAUSE_REQUEUED);
	} else if (action == TPU_DO_MARK_NODE_FAILURE && live->finished_by == TPU_CAUSE_COMPLETED) {
		live->finished_by = TPU_CAUSE_HARDWARE;
	} else if (action == TPU_DO_REQUEUE) {
		live->job = PENDING;
		live->finished_by = TPU_CAUSE_NONE;
		live->restart_count++;
	} else if (action == TPU_DO_FINISH && live->job == RUNNING) {
		end_job(world, live->state.attempt.cause);
	} else if (action == TPU_DO_FINISH) {
		live->job = FINISHED;
		live->finished_by = live->state.attempt.cause;
	}
}

static void write_journal(struct world *world)
{
	const struct controller *live = &world->live;
	struct journal *journal = &world->journal;

	journal->launched &= journal->attempt.restart_count == live->state.attempt.restart_count;
	journal->has_entry = true;
	journal->attempt = live->state.attempt;
	if (live->job == FINISHED && !tpu_recovery_is_restarting(&live->state.recovery)) {
		journal->finished_by = live->finished_by;
		world->finished_for_good = true;
	}
}

static void execute(struct world *world, struct tpu_event event)
{
	struct controller *live = &world->live;
	struct tpu_facts facts = {
		&config,
		.holds_hosts = live->job == RUNNING,
		.pending = live->job == PENDING,
		.completing = live->completing,
		.knows_attempt = live->restart_count == live->state.attempt.restart_count,
		.is_batch = true,
		.may_requeue = true,
		.has_steps = world->host.steps_run,
		.may_have_steps = world->host.steps_run,
		.prolog_reports = true,
	};
	struct tpu_step step;

	facts.missed_requeue = live->finished_by == TPU_CAUSE_HARDWARE && facts.knows_attempt;
	step = tpu_step(&live->state, &event, &facts, world->now_ms / 1000);
	if (!step.accepted)
		return;
	live->state = step.next;
	world->phases_seen |= 1U << step.next.recovery.phase;
	for (enum tpu_action action = 0; action < TPU_ACTIONS && !world->killed; action++) {
		if (action == TPU_FIRST_OUTWARD_ACTION)
			write_journal(world);
		if (!tpu_step_does(&step, action))
			continue;
		apply(world, action);
		world->killed |= !world->calm && one_in(world, 25);
	}
	if (step.timer_ms != TPU_NO_TIMER)
		world->timer_ms = world->now_ms + step.timer_ms;
}

static void start_again(struct world *world)
{
	const struct journal *journal = &world->journal;
	struct controller *live = &world->live;
	const struct tpu_attempt *known = &live->state.attempt;
	bool is_news;

	*live = world->saved;
	world->killed = false;
	world->timer_ms = world->now_ms;
	if (!journal->has_entry || live->job == FINISHED ||
	    journal->attempt.restart_count < live->restart_count)
		return;
	is_news = !live->has_attempt || journal->attempt.restart_count != known->restart_count ||
		  journal->finished_by || (journal->attempt.ready && !known->ready) ||
		  (journal->attempt.cause && !known->cause) ||
		  (journal->attempt.end && !known->end);
	live->configuring &=
		!(journal->launched && journal->attempt.restart_count == live->restart_count);
	if (!is_news)
		return;
	live->has_attempt = true;
	live->state.attempt = journal->attempt;
	execute(world, (struct tpu_event){ .kind = TPU_EVENT_RECALLED,
					   .slurms_cause = journal->finished_by });
}

static void begin(struct world *world)
{
	struct controller *live = &world->live;

	live->job = RUNNING;
	live->configuring = live->has_attempt = true;
	live->state.attempt = (struct tpu_attempt){ .restart_count = live->restart_count,
						    .start = world->now_ms / 1000 };
	execute(world, (struct tpu_event){ .kind = TPU_EVENT_BEGAN });
}

static void form_and_launch(struct world *world)
{
	struct controller *live = &world->live;
	struct host *host = &world->host;

	execute(world, (struct tpu_event){ .kind = TPU_EVENT_FORMED });
	if (world->killed || !live->state.attempt.ready ||
	    live->state.recovery.phase != TPU_PHASE_RUNNING)
		return;
	live->configuring = false;
	world->journal.launched = true;
	CHECK(world, !world->finished_for_good);
	CHECK(world, ++host->n_runs[live->restart_count] == 1);
	host->script = SCRIPT_RUNS;
	host->steps_run = true;
	host->interrupted = false;
	host->restart_count = live->restart_count;
}

static void complete(struct world *world)
{
	struct host *host = &world->host;

	end_job(world, TPU_CAUSE_COMPLETED);
	/* slurmstepd reports again to a slurmctld that died before it took that in. */
	if (!world->killed || world->journal.attempt.end)
		host->script = NO_SCRIPT, host->steps_run = false;
	CHECK(world, world->killed || !host->interrupted ||
			     world->live.finished_by != TPU_CAUSE_COMPLETED);
}

static void make_a_move(struct world *world)
{
	static const enum tpu_cause faults[] = { TPU_CAUSE_HARDWARE, TPU_CAUSE_SPOT,
						 TPU_CAUSE_REGROW };
	struct controller *live = &world->live;
	bool runs = live->job == RUNNING && live->state.recovery.phase != TPU_PHASE_UNSAVED;
	long move = nrand48(world->dice) % 8;

	world->now_ms += nrand48(world->dice) % 400;
	if (world->killed) {
		start_again(world);
	} else if (move <= 1 && live->has_attempt && world->timer_ms <= world->now_ms) {
		world->timer_ms = NEVER;
		execute(world, (struct tpu_event){ .kind = TPU_EVENT_TIMER });
	} else if (move == 2 && live->job == PENDING && !live->completing && !live->delayed) {
		begin(world);
	} else if (move == 3 && runs && live->configuring) {
		form_and_launch(world);
	} else if (move == 4 && live->completing) {
		live->completing = world->host.steps_run = false;
		world->host.script = NO_SCRIPT;
	} else if (move == 5 && runs && world->host.script == SCRIPT_RUNS &&
		   world->host.restart_count == live->restart_count &&
		   one_in(world, world->calm ? 1 : 8)) {
		complete(world);
	} else if (move == 6 && runs && !world->calm && one_in(world, 2)) {
		execute(world, (struct tpu_event){ .kind = TPU_EVENT_FAULT,
						   faults[nrand48(world->dice) % TPU_COUNT(faults)],
						   "" });
	} else if (move == 7 && runs && !world->calm && one_in(world, 20)) {
		end_job(world, TPU_CAUSE_CANCELLED);
	} else if (move == 7) {
		world->saved = *live;
	} else if (!world->calm) {
		world->killed = one_in(world, 40);
	}
}

START_TEST(no_order_of_events_and_crashes_repeats_strands_or_flatters_a_job)
{
	uint32_t phases_seen = 0;

	for (unsigned seed = 1; seed <= SEEDS; seed++) {
		struct world world = {
			.seed = seed, .dice = { 7, seed, 11 }, .now_ms = 1000000, .timer_ms = NEVER
		};

		for (int i = 0; i < MOVES; i++)
			make_a_move(&world);
		world.calm = true;
		for (int i = 0;
		     i < CALM_MOVES && (world.killed || world.live.job != FINISHED ||
					world.live.state.recovery.phase != TPU_PHASE_IDLE);
		     i++)
			make_a_move(&world);
		CHECK(&world, world.live.job == FINISHED &&
				      world.live.state.recovery.phase == TPU_PHASE_IDLE);
		CHECK(&world, world.live.finished_by == TPU_CAUSE_COMPLETED ||
				      world.live.finished_by == TPU_CAUSE_CANCELLED);
		phases_seen |= world.phases_seen;
	}
	ck_assert_uint_eq(phases_seen, ((1U << TPU_PHASES) - 1) & ~(1U << TPU_PHASE_EPILOG_DUE));
}
END_TEST

TEST_SUITE("step crashes", no_order_of_events_and_crashes_repeats_strands_or_flatters_a_job)
