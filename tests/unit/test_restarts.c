/* What a job's own crashes and hangs lead to. */
#include "lib/policy/recovery/step.h"
#include "lib/policy/recovery/story.h"
#include "tests/unit/suite.h"

#define READY 1000

static const struct tpu_config config = { .checkpoint_time_s = 60,
					  .progress_time_s = 600,
					  .fault_grace_s = 30 };
static const struct tpu_facts running = { &config, .holds_hosts = true, .is_batch = true,
					  .may_requeue = true, .restarts.max = 2 };

static struct tpu_step report(struct tpu_crashes crashes, const struct tpu_facts *facts,
			      struct tpu_patch patch, time_t now)
{
	struct tpu_state state = { { .start = READY, .ready = READY },
				   { .phase = TPU_PHASE_RUNNING, .crashes = crashes } };

	return tpu_step(&state,
			&(struct tpu_event){ TPU_EVENT_FAULT, patch.cause, "", .patch = &patch },
			facts, now);
}

static const struct tpu_patch crash = { .cause = TPU_CAUSE_CRASH, .status = 1 };
static const struct tpu_patch hang = { .cause = TPU_CAUSE_HANG, .hung_s = 300 };
static const struct tpu_patch hardware = { .cause = TPU_CAUSE_HARDWARE };

START_TEST(with_no_restart_left_a_crash_is_slurms_and_a_hang_is_final)
{
	struct tpu_crashes used = { .n_restarts = 2 };
	struct tpu_facts near_its_limit = running;

	ck_assert(!report(used, &running, crash, 2000).accepted);
	ck_assert(report(used, &running, hang, 2000).next.recovery.is_final);
	used.n_restarts = 1;
	ck_assert_uint_eq(report(used, &running, crash, 2000).next.recovery.crashes.n_restarts, 2);
	ck_assert(!report(used, &running, hang, 2000).next.recovery.is_final);
	near_its_limit.told_to_end = true;
	ck_assert(!report(used, &near_its_limit, crash, 2000).accepted);
}
END_TEST

START_TEST(hardware_gives_back_only_the_restarts_just_before_it)
{
	struct tpu_crashes crashes =
		report((struct tpu_crashes){ 0 }, &running, crash, 2000).next.recovery.crashes;

	crashes = report(crashes, &running, crash, 3000).next.recovery.crashes;
	ck_assert_uint_eq(
		report(crashes, &running, hardware, 3020).next.recovery.crashes.n_restarts, 1);
	ck_assert_uint_eq(
		report(crashes, &running, hardware, 3040).next.recovery.crashes.n_restarts, 2);
}
END_TEST

START_TEST(a_fallback_that_fails_before_it_has_progressed_is_not_tried_again)
{
	struct tpu_facts smaller = running;
	struct tpu_crashes none = { 0 };

	smaller.on_fallback = true;
	smaller.restarts.max = 0;
	ck_assert(report(none, &smaller, crash, READY + 599).next.recovery.crashes.cannot_shrink);
	ck_assert(!report(none, &smaller, crash, READY + 600).accepted);
	/* The time that it hung was no progress. */
	ck_assert(report(none, &smaller, hang, READY + 899).next.recovery.crashes.cannot_shrink);
}
END_TEST

START_TEST(a_warning_ends_before_the_maintenance_that_it_is_for)
{
	struct tpu_patch patch = { .cause = TPU_CAUSE_MAINTENANCE, .due = 2040 };

	ck_assert_int_eq(report((struct tpu_crashes){ 0 }, &running, patch, 2000).next.recovery.due,
			 2040);
	ck_assert_int_eq(report((struct tpu_crashes){ 0 }, &running, patch, 1900).next.recovery.due,
			 1960);
}
END_TEST

START_TEST(chip_time_is_added_up_by_what_it_went_to)
{
	struct tpu_shape full = { 3, { 2, 2, 4 } }, half = { 3, { 2, 2, 2 } };
	struct tpu_attempt attempts[] = {
		{ 0, full, 1, .start = 100, .ready = 110, .end = 210, .cause = TPU_CAUSE_HANG,
		  .hung_s = 40 },
		{ 1, half, 1, .start = 212, .ready = 220 },
	};
	struct tpu_job_record record = { .request = { full, .min_slices = 1 },
					 .history = { attempts, 2 } };
	int64_t spent[TPU_SPENDINGS];

	tpu_history_spending(&record, 520, spent);
	ck_assert_int_eq(spent[TPU_SPENT_COMPUTING], 16 * 60 + 8 * 300);
	ck_assert_int_eq(spent[TPU_SPENT_FORMING], 16 * 10 + 8 * 8);
	ck_assert_int_eq(spent[TPU_SPENT_RESTARTING], 32);
	ck_assert_int_eq(spent[TPU_SPENT_HUNG], 640);
	ck_assert_int_eq(spent[TPU_SPENT_SMALLER], 2400);
}
END_TEST

TEST_SUITE("restarts", with_no_restart_left_a_crash_is_slurms_and_a_hang_is_final,
	   hardware_gives_back_only_the_restarts_just_before_it,
	   a_fallback_that_fails_before_it_has_progressed_is_not_tried_again,
	   a_warning_ends_before_the_maintenance_that_it_is_for,
	   chip_time_is_added_up_by_what_it_went_to)
