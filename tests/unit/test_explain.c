#include "lib/policy/explain/explain.h"
#include "tests/unit/cluster.h"

static const uint16_t every_host[] = { 0xffff, 0xffff, 0xffff, 0xffff };

static uint32_t job_70_and_on(uint32_t allocation, const void *unused)
{
	(void)unused;
	return 70 + allocation;
}

static struct tpu_bookings bookings;

static void assert_summary(struct cluster cluster, struct tpu_query query, bool names_jobs,
			   const char *expected)
{
	struct tpu_circumstances circumstances = { .job_ids.of_allocation =
							   names_jobs ? job_70_and_on : NULL,
						   .calendar = { bookings.items, bookings.count } };
	struct tpu_explanation explanation;
	struct tpu_text text = { 0 };

	setenv("TZ", "UTC", 1);
	tzset();
	query.allowed = every_host;
	tpu_explain(cluster.board, &query, &circumstances, &explanation);
	tpu_explanation_summarise(&cluster.config->inventory, &explanation, 2, &text);
	ck_assert_str_eq(tpu_text_peek(&text), expected);
	tpu_text_clear(&text);
}

START_TEST(it_names_the_broken_cube_the_job_in_the_way_and_a_shape_that_fits)
{
	struct cluster cluster = cluster_of_cubes(4);

	cluster.board->cubes[3].working = 0xfff7;
	tpu_board_occupy(cluster.board, 0, TPU_WHOLE_CUBE, 1, NOW + 3600);
	assert_summary(
		cluster, query_of("tpu7x", "4x4x12"), true,
		"needs 3 whole cubes in p0, 2 free; c3 lacks h51; job 71 holds c0 until 14:46; "
		"4x4x8 would start now");
	assert_summary(cluster, query_of("tpu7x", "4x4x12"), false,
		       "needs 3 whole cubes in p0, 2 free; c3 lacks h51; other work holds c0; "
		       "4x4x8 would start now");
	assert_summary(cluster, query_of("tpu7x", "4x8x8"), true,
		       "needs 4 whole cubes in p0, 2 free; c3 lacks h51; 4x4x8 would start now");
	assert_summary(cluster, query_of("tpu7x", "2x2x4"), true,
		       "needs 1 slice of 2x2x4, free now, so it waits for Slurm's own reason");
	cluster_destroy(cluster);
}
END_TEST

START_TEST(a_checkerboard_is_called_fragmented)
{
	struct cluster cluster = cluster_of_cubes(1);

	for (uint32_t allocation = 0; allocation < 8; allocation++)
		tpu_board_occupy(cluster.board, 0, 1U << 2 * allocation, allocation,
				 NOW + 60 * (9 - allocation));
	assert_summary(
		cluster, query_of("tpu7x", "2x4x4"), true,
		"needs 1 slice of 2x4x4, 0 free; 8 hosts are idle but fragmented; job 74 holds "
		"c0 until 13:51; job 75 holds c0 until 13:50; 2 more in the way; 2x2x1 would "
		"start now");
	cluster_destroy(cluster);
}
END_TEST

START_TEST(cubes_that_are_idle_but_barred_say_why)
{
	struct cluster cluster = cluster_of_cubes(2);
	struct tpu_query query = query_of("tpu7x", "4x4x4");

	query.healthy_only = true;
	cluster.board->cubes[0].degraded = true;
	tpu_board_set_end_time(cluster.board, 1, TPU_WHOLE_CUBE, NOW + 600);
	assert_summary(
		cluster, query, true,
		"needs 1 whole cube in p0, 0 free; c0 is degraded; c1 goes out of service at "
		"13:56, within the job's time limit; it would start now with a time limit of 10 "
		"minutes; 2x4x4 would start now");
	cluster_destroy(cluster);
}
END_TEST

START_TEST(a_booking_is_named_and_bounds_the_advice)
{
	struct cluster cluster = cluster_of_cubes(2);

	tpu_bookings_add(&bookings,
			 (struct tpu_booking){ 0, "repairs", NOW - 60, .until = NOW + 7200 },
			 (uint16_t[]){ TPU_WHOLE_CUBE, 0 }, 2);
	tpu_bookings_add(&bookings, (struct tpu_booking){ 9, NULL, NOW + 330, .until = NOW + 9000 },
			 (uint16_t[]){ 0, 0x0fff }, 2);
	assert_summary(
		cluster, query_of("tpu7x", "4x4x4"), true,
		"needs 1 whole cube in p0, 0 free; reservation repairs holds c0 until 15:46; "
		"job 9 comes first, and needs c1 from 13:52; it would start now with a time "
		"limit of 5 minutes; 2x2x4 would start now");
	assert_summary(
		cluster, query_of("tpu7x", "4x4x8"), false,
		"needs 2 whole cubes in p0, 0 free; reservation repairs holds c0 until 15:46; "
		"other work comes first, and needs c1; 2x2x4 would start now");
	tpu_bookings_clear(&bookings);
	cluster_destroy(cluster);
}
END_TEST

TEST_SUITE("explain", a_booking_is_named_and_bounds_the_advice,
	   it_names_the_broken_cube_the_job_in_the_way_and_a_shape_that_fits,
	   a_checkerboard_is_called_fragmented, cubes_that_are_idle_but_barred_say_why)
