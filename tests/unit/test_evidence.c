/* The judge, and the pace of reads under a quota. */
#include "lib/fabric/pacer.h"
#include "lib/policy/evidence/judge.h"
#include "tests/unit/suite.h"

static enum tpu_judgement doubt(struct tpu_evidence *evidence, int64_t now_ms)
{
	return tpu_judge(evidence, TPU_SAYS_DOUBT, false, now_ms);
}

START_TEST(a_positive_report_counts_at_once_and_silence_never)
{
	struct tpu_evidence evidence = { 0 };

	for (int64_t now_ms = 0; now_ms < 100000; now_ms += 1000)
		ck_assert(tpu_judge(&evidence, TPU_SAYS_NOTHING, true, now_ms) ==
			  TPU_JUDGED_UNKNOWN);
	ck_assert(tpu_judge(&evidence, TPU_SAYS_BROKEN, false, 0) == TPU_JUDGED_BROKEN);
	ck_assert(tpu_judge(&evidence, TPU_SAYS_SOUND, true, 0) == TPU_JUDGED_SOUND);
}

START_TEST(a_doubt_needs_both_time_and_readings_or_else_slurm)
{
	struct tpu_evidence quick = { 0 }, rare = { 0 }, lost = { 0 };

	for (int64_t now_ms = 0; now_ms < TPU_DOUBT_MS; now_ms += 100)
		ck_assert(doubt(&quick, now_ms) == TPU_JUDGED_UNKNOWN);
	ck_assert(doubt(&quick, TPU_DOUBT_MS) == TPU_JUDGED_BROKEN);
	tpu_judge(&quick, TPU_SAYS_SOUND, false, TPU_DOUBT_MS);
	ck_assert(doubt(&quick, TPU_DOUBT_MS) == TPU_JUDGED_UNKNOWN);

	ck_assert(doubt(&rare, 0) == TPU_JUDGED_UNKNOWN);
	ck_assert(doubt(&rare, 3600000) == TPU_JUDGED_UNKNOWN);
	ck_assert(doubt(&rare, 7200000) == TPU_JUDGED_BROKEN);

	ck_assert(tpu_judge(&lost, TPU_SAYS_DOUBT, true, 0) == TPU_JUDGED_BROKEN);
}

/* Reads as fast as the pacer allows for one minute. Returns how many the quota refused. */
static uint32_t read_for_a_minute(struct tpu_pacer *pacer, int minute, uint32_t quota)
{
	uint32_t n_reads = 0;

	for (int64_t now_ms = minute * 60000LL; now_ms < (minute + 1) * 60000LL; now_ms += 10) {
		if (now_ms < tpu_pacer_due_ms(pacer))
			continue;
		tpu_pacer_spend(pacer, now_ms);
		tpu_pacer_learn(pacer, ++n_reads > quota, now_ms / 1000);
	}
	return n_reads > quota ? n_reads - quota : 0;
}

START_TEST(a_quota_that_is_met_once_is_then_kept_with_room_to_spare)
{
	struct tpu_pacer pacer = tpu_pacer_start(720);

	ck_assert_uint_gt(read_for_a_minute(&pacer, 1, 200), 0);
	for (int minute = 2; minute < 8; minute++)
		ck_assert_uint_eq(read_for_a_minute(&pacer, minute, 150), 0);
	for (int minute = 8; minute < 60; minute++)
		read_for_a_minute(&pacer, minute, 1500);
	ck_assert_uint_eq(pacer.rate, 720);
}

START_TEST(a_stray_refusal_does_not_slow_the_pace)
{
	struct tpu_pacer pacer = tpu_pacer_start(720);

	tpu_pacer_learn(&pacer, true, 61);
	tpu_pacer_learn(&pacer, false, 63);
	ck_assert_uint_eq(pacer.rate, 720);
}

START_TEST(an_outage_of_refusals_at_most_halves_the_pace)
{
	struct tpu_pacer pacer = tpu_pacer_start(720);

	read_for_a_minute(&pacer, 1, 1500);
	read_for_a_minute(&pacer, 2, 5);
	for (int minute = 3; minute < 6; minute++)
		read_for_a_minute(&pacer, minute, 0);
	ck_assert_uint_ge(pacer.rate, 360);
}

TEST_SUITE("evidence", an_outage_of_refusals_at_most_halves_the_pace,
	   a_positive_report_counts_at_once_and_silence_never,
	   a_doubt_needs_both_time_and_readings_or_else_slurm,
	   a_quota_that_is_met_once_is_then_kept_with_room_to_spare,
	   a_stray_refusal_does_not_slow_the_pace)
