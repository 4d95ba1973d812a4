/* Every state of recovery with every event. test_step_crashes.c tries them in random orders. */
#include <inttypes.h>

#include "lib/policy/recovery/step.h"
#include "tests/unit/suite.h"

#define NOW 1000
#define DO(action) (UINT64_C(1) << TPU_DO_##action)
#define LEAVE (DO(DROP_CLAIM) | DO(PUT_BACK))
#define RESTART (DO(PUT_FIRST) | DO(CLAIM_SURVIVORS))
#define INTERRUPT (DO(CLEAR_COMMENT) | DO(MARK_NODE_FAILURE) | RESTART)
#define TO(phase, actions)                                                                         \
	{                                                                                          \
		true, TPU_PHASE_##phase, actions                                                   \
	}
#define REFUSED                                                                                    \
	{                                                                                          \
		false, 0, 0                                                                        \
	}

static const struct tpu_config config = {
	.checkpoint_time_s = 60, .max_recoveries = 3, .progress_time_s = 600, .form_timeout_s = 300
};

struct outcome {
	bool accepted;
	enum tpu_phase phase;
	uint64_t actions;
};

/* clang-format off */
#define BEGINS TO(FORMING, LEAVE)
#define UNSAVED TO(UNSAVED, DO(TAKE_COUNT) | DO(LOG))
static const struct outcome table[TPU_PHASES][TPU_EVENT_KINDS] = {
	/* BEGAN, FORMED, FAULT, SCRIPT_ENDED, ENDED, POST_MORTEM, ENLARGED, RECALLED,
	   TASK_FAILED, TIMER */
	[TPU_PHASE_IDLE] = { BEGINS, REFUSED, REFUSED, REFUSED, TO(IDLE, 0),
		TO(CLEANUP, RESTART | DO(KILL_STEPS) | DO(MAIL_RESTART)), REFUSED, UNSAVED, REFUSED,
		TO(IDLE, DO(SCHEDULE)) },
	[TPU_PHASE_FORMING] = { BEGINS, TO(RUNNING, DO(CLEAR_COMMENT)), TO(ENDING, DO(LOG)), REFUSED,
		TO(IDLE, LEAVE | DO(CLEAR_COMMENT)), REFUSED, REFUSED, TO(FORMING, 0), REFUSED,
		TO(FORMING, DO(LOG) | DO(RUN_PROLOG)) },
	[TPU_PHASE_RUNNING] = { BEGINS, TO(RUNNING, DO(CLEAR_COMMENT)), TO(ENDING, DO(LOG)), REFUSED,
		TO(IDLE, LEAVE | DO(CLEAR_COMMENT)), REFUSED, REFUSED, TO(RUNNING, DO(CLEAR_COMMENT)),
		TO(RUNNING, 0), TO(RUNNING, 0) },
	[TPU_PHASE_WARNING] = { BEGINS, REFUSED, TO(WARNING, 0), TO(WARNING, 0), TO(CLEANUP, INTERRUPT),
		REFUSED, REFUSED, TO(WARNING, DO(LOG) | DO(TELL) | DO(STOP_SCRIPT)), REFUSED,
		TO(ENDING, DO(WARN_STEPS)) },
	[TPU_PHASE_ENDING] = { BEGINS, REFUSED, TO(ENDING, 0), TO(ENDING, 0), TO(CLEANUP, INTERRUPT),
		REFUSED, REFUSED, TO(ENDING, DO(LOG)), REFUSED,
		TO(KILLED, DO(STOP_SCRIPT) | DO(KILL_STEPS)) },
	[TPU_PHASE_KILLED] = { BEGINS, REFUSED, TO(KILLED, 0), TO(KILLED, 0), TO(CLEANUP, INTERRUPT),
		REFUSED, REFUSED, TO(ENDING, DO(LOG)), REFUSED,
		TO(KILLED, DO(END_ATTEMPT)) },
	[TPU_PHASE_CLEANUP] = { BEGINS, REFUSED, REFUSED, REFUSED, TO(CLEANUP, 0), REFUSED,
		TO(IDLE, LEAVE), UNSAVED, REFUSED,
		TO(WAITING, DO(LIFT_DELAY) | DO(CHOOSE_SIZE) | DO(LOG) | DO(SCHEDULE)) },
	[TPU_PHASE_WAITING] = { BEGINS, REFUSED, REFUSED, REFUSED, TO(WAITING, 0), REFUSED,
		TO(IDLE, LEAVE), UNSAVED, REFUSED,
		TO(WAITING, DO(CHOOSE_SIZE)) },
	[TPU_PHASE_EPILOG_DUE] = { BEGINS, REFUSED, REFUSED, REFUSED, TO(EPILOG_DUE, 0),
		TO(CLEANUP, RESTART | DO(KILL_STEPS) | DO(MAIL_RESTART)), REFUSED, UNSAVED, REFUSED,
		TO(IDLE, 0) },
	[TPU_PHASE_UNSAVED] = { BEGINS, REFUSED, REFUSED, REFUSED, TO(UNSAVED, 0), REFUSED, REFUSED,
		UNSAVED, REFUSED,
		TO(CLEANUP, DO(COUNT_RESTART) | RESTART) },
};
/* clang-format on */

/* A typical batch job in that phase, which may be requeued. */
static struct tpu_state state_in(enum tpu_phase phase, struct tpu_facts *facts)
{
	struct tpu_state state = { { .start = 900, .ready = phase == TPU_PHASE_FORMING ? 0 : 910 },
				   { .phase = phase } };
	bool ending = tpu_recovery_is_ending(&state.recovery);
	bool live = ending || phase == TPU_PHASE_FORMING || phase == TPU_PHASE_RUNNING;

	*facts = (struct tpu_facts){ &config,
				     .holds_hosts = live,
				     .pending = !live,
				     .knows_attempt = true,
				     .is_batch = true,
				     .may_requeue = true,
				     .has_steps = live,
				     .may_have_steps = live,
				     .prolog_reports = true };
	if (ending || !live)
		state.attempt.cause =
			phase == TPU_PHASE_WARNING ? TPU_CAUSE_SPOT : TPU_CAUSE_HARDWARE;
	if (phase == TPU_PHASE_IDLE || phase == TPU_PHASE_EPILOG_DUE)
		state.attempt.cause = TPU_CAUSE_FAILED;
	else if (phase != TPU_PHASE_RUNNING && phase != TPU_PHASE_WAITING)
		state.recovery.due = phase == TPU_PHASE_WARNING ? NOW + 20 : NOW - 5;
	state.attempt.end = live ? 0 : 990;
	state.recovery.told = phase == TPU_PHASE_CLEANUP ? 990 : 0;
	return state;
}

static struct tpu_event event_of(enum tpu_event_kind kind)
{
	static const struct tpu_patch failure = { .failure = { "h3", .status = 1 } };

	if (kind == TPU_EVENT_TASK_FAILED)
		return (struct tpu_event){ .kind = kind, .patch = &failure };
	if (kind == TPU_EVENT_ENDED)
		return (struct tpu_event){ kind, TPU_CAUSE_COMPLETED, "",
					   .slurms_cause = TPU_CAUSE_COMPLETED };
	if (kind == TPU_EVENT_FAULT || kind == TPU_EVENT_POST_MORTEM)
		return (struct tpu_event){ .kind = kind, TPU_CAUSE_HARDWARE, "chip error on h3" };
	return (struct tpu_event){ .kind = kind };
}

START_TEST(every_state_meets_every_event)
{
	for (enum tpu_phase phase = 0; phase < TPU_PHASES; phase++) {
		for (enum tpu_event_kind kind = 0; kind < TPU_EVENT_KINDS; kind++) {
			struct outcome wanted = table[phase][kind];
			struct tpu_event event = event_of(kind);
			struct tpu_facts facts;
			struct tpu_state state = state_in(phase, &facts);
			struct tpu_step step = tpu_step(&state, &event, &facts, NOW);

			ck_assert_msg(
				step.accepted == wanted.accepted &&
					step.next.recovery.phase ==
						(wanted.accepted ? wanted.phase : phase) &&
					step.actions == wanted.actions,
				"phase %d, event %d: accepted %d, phase %d, actions %#" PRIx64,
				phase, kind, step.accepted, step.next.recovery.phase, step.actions);
		}
	}
}
END_TEST

START_TEST(every_phase_is_stored_and_read_back)
{
	for (enum tpu_phase phase = 0; phase < TPU_PHASES; phase++) {
		struct json_object *body = json_object_new_object();
		struct tpu_reader reader = { 0 };
		struct tpu_recovery read;
		struct tpu_facts facts;
		struct tpu_state state = state_in(phase, &facts);

		tpu_recovery_write(body, &state.recovery);
		tpu_recovery_read(&reader, body, &state.attempt, &read);
		ck_assert_int_eq(read.phase, phase);
		json_object_put(body);
	}
}
END_TEST

static struct tpu_step after_fault(struct tpu_state state, const struct tpu_facts *facts,
				   enum tpu_cause cause, const char *detail)
{
	return tpu_step(&state, &(struct tpu_event){ .kind = TPU_EVENT_FAULT, cause, detail },
			facts, NOW);
}

START_TEST(a_cause_decides_the_warning_and_its_length)
{
	struct tpu_facts facts;
	struct tpu_state running = state_in(TPU_PHASE_RUNNING, &facts);

	ck_assert_int_eq(after_fault(running, &facts, TPU_CAUSE_HARDWARE, "").next.recovery.due,
			 NOW);
	ck_assert_int_eq(after_fault(running, &facts, TPU_CAUSE_SPOT, "").next.recovery.due,
			 NOW + 25);
	ck_assert_int_eq(after_fault(running, &facts, TPU_CAUSE_REGROW, "").next.recovery.due,
			 NOW + 60);
	facts.script_takes_warning = true;
	ck_assert_uint_eq(after_fault(running, &facts, TPU_CAUSE_SPOT, "").actions,
			  DO(LOG) | DO(TELL) | DO(WARN_SCRIPT));
}
END_TEST

START_TEST(a_fault_overtakes_a_move_but_not_a_spot_notice)
{
	struct tpu_facts facts;
	struct tpu_state state = state_in(TPU_PHASE_WARNING, &facts);
	struct tpu_step step = after_fault(state, &facts, TPU_CAUSE_HARDWARE, "gone");

	ck_assert(step.next.attempt.cause == TPU_CAUSE_SPOT && step.next.recovery.due == NOW);
	state.attempt.cause = TPU_CAUSE_REGROW;
	step = after_fault(state, &facts, TPU_CAUSE_HARDWARE, "gone");
	ck_assert(step.next.attempt.cause == TPU_CAUSE_HARDWARE && step.next.recovery.due == NOW);
}
END_TEST

START_TEST(a_detail_that_names_a_host_replaces_one_that_does_not)
{
	const enum tpu_phase phases[] = { TPU_PHASE_ENDING, TPU_PHASE_KILLED, TPU_PHASE_CLEANUP,
					  TPU_PHASE_WAITING };

	for (size_t i = 0; i < TPU_COUNT(phases); i++) {
		struct tpu_facts facts;
		struct tpu_state state = state_in(phases[i], &facts);

		strcpy(state.attempt.detail, "a slice failed (link down)");
		state = after_fault(state, &facts, TPU_CAUSE_HARDWARE, "missing VM on h3").next;
		ck_assert_str_eq(state.attempt.detail, "missing VM on h3");
		state = after_fault(state, &facts, TPU_CAUSE_HARDWARE, "a slice failed").next;
		state = after_fault(state, &facts, TPU_CAUSE_HARDWARE, "chip error on h4").next;
		ck_assert_str_eq(state.attempt.detail, "missing VM on h3");
	}
}
END_TEST

START_TEST(only_a_failed_host_check_lifts_slurms_hold)
{
	for (int failed = 0; failed < 2; failed++) {
		struct tpu_event ended = { TPU_EVENT_ENDED, TPU_CAUSE_HARDWARE, "",
					   .slurms_cause = TPU_CAUSE_REQUEUED,
					   .host_check_failed = failed };
		struct tpu_facts facts;
		struct tpu_state state = state_in(TPU_PHASE_RUNNING, &facts);
		struct tpu_step step;

		state_in(TPU_PHASE_CLEANUP, &facts);
		step = tpu_step(&state, &ended, &facts, NOW);
		for (time_t now = NOW + 1; now <= NOW + 2; now++) {
			/* The hosts may have been told in this second. */
			ck_assert_int_eq(step.next.recovery.phase, TPU_PHASE_CLEANUP);
			step = tpu_step(&step.next, &(struct tpu_event){ .kind = TPU_EVENT_TIMER },
					&facts, now);
		}
		ck_assert_int_eq(step.next.recovery.phase, TPU_PHASE_WAITING);
		ck_assert_int_eq(tpu_step_does(&step, TPU_DO_RELEASE), failed);
	}
}
END_TEST

START_TEST(one_of_several_prologs_has_all_its_time_to_form)
{
	struct tpu_event timer = { .kind = TPU_EVENT_TIMER };
	struct tpu_facts facts;
	struct tpu_state state = state_in(TPU_PHASE_FORMING, &facts);

	facts.prolog_may_linger = true;
	ck_assert_uint_eq(tpu_step(&state, &timer, &facts, state.attempt.start + 300).actions, 0);
	ck_assert_uint_eq(tpu_step(&state, &timer, &facts, state.attempt.start + 301).actions,
			  DO(LOG) | DO(RUN_PROLOG));
}
END_TEST

START_TEST(a_forgotten_step_of_several_hosts_has_time_to_die)
{
	struct tpu_event recalled = { .kind = TPU_EVENT_RECALLED };
	struct tpu_facts facts;
	struct tpu_state state = state_in(TPU_PHASE_IDLE, &facts);

	state.attempt = (struct tpu_attempt){ .n_slices = 1, .ready = NOW - 2 };
	tpu_shape_parse("2x2x1", &state.attempt.shape, NULL);
	ck_assert_int_eq(tpu_step(&state, &recalled, &facts, NOW).next.recovery.due, NOW + 10);
	state.attempt.n_slices = 2;
	ck_assert_int_eq(tpu_step(&state, &recalled, &facts, NOW).next.recovery.due, NOW + 80);
}
END_TEST

TEST_SUITE("step", a_forgotten_step_of_several_hosts_has_time_to_die,
	   one_of_several_prologs_has_all_its_time_to_form, every_state_meets_every_event,
	   every_phase_is_stored_and_read_back, a_cause_decides_the_warning_and_its_length,
	   a_fault_overtakes_a_move_but_not_a_spot_notice,
	   a_detail_that_names_a_host_replaces_one_that_does_not,
	   only_a_failed_host_check_lifts_slurms_hold)
