#include "lib/reconcile/totals.h"
#include "tests/unit/suite.h"

static const struct tpu_shape cube = { 3, { 4, 4, 4 } };

/* The job starts at time 1000, on one cube. */
static struct tpu_totals count_start(struct tpu_attempt *attempts, uint32_t count, bool reused)
{
	struct tpu_granted_slice slice = { .reused = reused };
	struct tpu_job_record record = {
		.grant = { count - 1, cube, 1, &slice },
		.history = { attempts, count },
	};
	struct tpu_totals totals = { 0 };

	attempts[count - 1] = (struct tpu_attempt){ .shape = cube, .n_slices = 1 };
	tpu_totals_start(&totals, &record, 2000, 1000);
	return totals;
}

START_TEST(a_warm_slice_is_reused_and_not_timed)
{
	struct tpu_attempt attempts[1];
	struct tpu_totals cold = count_start(attempts, 1, false);
	struct tpu_totals warm = count_start(attempts, 1, true);

	ck_assert(cold.counters[TPU_COUNT_FORMED] == 1 && !cold.counters[TPU_COUNT_REUSED]);
	ck_assert_int_eq(cold.timers[TPU_TIME_FORM].counts[1], 1);
	ck_assert(!warm.counters[TPU_COUNT_FORMED] && warm.counters[TPU_COUNT_REUSED] == 1);
	ck_assert_int_eq(warm.timers[TPU_TIME_FORM].sum_ms, 0);
}

START_TEST(a_recovery_runs_from_the_fault_through_failed_forms)
{
	struct tpu_attempt attempts[3] = {
		{ .shape = cube,
		  .n_slices = 2,
		  .ready = 1,
		  .end = 900,
		  .cause = TPU_CAUSE_HARDWARE },
		{ .shape = cube, .n_slices = 1, .end = 950, .cause = TPU_CAUSE_FORMING },
	};
	struct tpu_totals totals = count_start(attempts, 3, false);

	ck_assert_int_eq(totals.timers[TPU_TIME_RECOVERY].sum_ms, 100000);
	ck_assert_int_eq(totals.counters[TPU_COUNT_FALLBACKS], 1);
	attempts[0].cause = TPU_CAUSE_PREEMPTED;
	totals = count_start(attempts, 3, false);
	ck_assert(!totals.timers[TPU_TIME_RECOVERY].sum_ms &&
		  !totals.counters[TPU_COUNT_FALLBACKS]);
}

START_TEST(stored_totals_add_up_and_damaged_ones_add_nothing)
{
	static const char *const damaged[] = {
		"", "{\"v\":1,\"formed\":", "{\"v\":2,\"formed\":5}",
		"{\"v\":1,\"formed\":-5,\"form\":{\"counts\":[null,[]]}}"
	};
	struct tpu_totals totals = { .counters[TPU_COUNT_CAUSES + TPU_CAUSE_SPOT] = 3 };
	struct tpu_totals before;
	char *text;

	tpu_totals_time(&totals, TPU_TIME_DEFORM, 3600001);
	text = tpu_totals_format(&totals);
	assert_contains(text, "{\"v\":1,\"spot\":3,");
	tpu_totals_parse(&totals, text);
	ck_assert_int_eq(totals.counters[TPU_COUNT_CAUSES + TPU_CAUSE_SPOT], 6);
	ck_assert_int_eq(totals.timers[TPU_TIME_DEFORM].counts[TPU_BOUNDS], 2);
	before = totals;
	for (size_t i = 0; i < TPU_COUNT(damaged); i++)
		tpu_totals_parse(&totals, damaged[i]);
	ck_assert_mem_eq(&totals, &before, sizeof(totals));
	free(text);
}

TEST_SUITE("totals", a_warm_slice_is_reused_and_not_timed,
	   a_recovery_runs_from_the_fault_through_failed_forms,
	   stored_totals_add_up_and_damaged_ones_add_nothing)
