#include "lib/policy/placement/clearing.h"
#include "tests/unit/cluster.h"

#define HOUR ((time_t)3600)
#define AFTER_S 86400
#define LARGE_ID 100
#define LARGE_PRIORITY 500

static struct cluster cluster;
static struct tpu_clearing *clearing;

/* Cube n is half full for n + 1 days. */
static void fill(struct cluster empty)
{
	cluster = empty;
	clearing = tpu_clearing_create(&cluster.config->inventory, AFTER_S);
	for (uint32_t cube = 0; cube < cluster.config->inventory.n_cubes; cube++)
		tpu_board_occupy(cluster.board, cube, 0x00ff, cube, NOW + (cube + 1) * 24 * HOUR);
}

static void tear_down(void)
{
	tpu_clearing_destroy(clearing);
	cluster_destroy(cluster);
}

static void break_cube(uint32_t cube)
{
	cluster.board->cubes[cube].working &= ~1U;
}

static struct tpu_query large_job(const char *shape, uint32_t job_id)
{
	struct tpu_query query = query_of("tpu7x", shape);

	query.job_id = job_id;
	query.standing =
		(struct tpu_standing){ .priority = LARGE_PRIORITY, .since = NOW - AFTER_S };
	return query;
}

static bool own_query(const struct tpu_waiter *waiter, void *unused, struct tpu_query *query)
{
	(void)unused;
	*query = *(struct tpu_query *)waiter->job;
	return true;
}

/* The cubes that are closed afterwards, a bit each. */
static uint32_t review(struct tpu_query *jobs, size_t n_jobs)
{
	uint32_t closed = 0;

	for (size_t i = 0; i < n_jobs; i++) {
		struct tpu_waiter waiter = { &jobs[i],
					     tpu_shape_hosts(jobs[i].shape, TPU_HOST_CHIPS),
					     jobs[i].standing };

		tpu_clearing_offer(clearing, &waiter, jobs[i].now);
	}
	tpu_clearing_review(clearing, cluster.board, own_query, NULL);
	for (uint32_t cube = 0; cube < cluster.config->inventory.n_cubes; cube++)
		closed |= (uint32_t)(cluster.board->cubes[cube].closure != NULL) << cube;
	return closed;
}

static time_t start_on_first_cube(time_t duration_s, struct tpu_standing standing)
{
	struct tpu_query query = query_of("tpu7x", "2x4x4");
	uint16_t allowed[8] = { 0xff00 };
	struct tpu_placement placement;

	query.allowed = allowed;
	query.duration_s = duration_s;
	query.standing = standing;
	ck_assert_int_eq(tpu_place(cluster.board, &query, &placement), TPU_OK);
	return placement.start;
}

START_TEST(only_a_large_job_that_has_waited_gets_a_clearing)
{
	struct tpu_query small = large_job("4x4x4", 1);
	struct tpu_query large = large_job("4x8x8", LARGE_ID);

	fill(cluster_of_cubes(8));
	ck_assert_uint_eq(review(&small, 1), 0);
	large.standing.since++;
	ck_assert_uint_eq(review(&large, 1), 0);
	large.standing.recovering = true;
	ck_assert_uint_eq(review(&large, 1), 0x0f);
	ck_assert_uint_eq(review(NULL, 0), 0);
	tear_down();
}
END_TEST

START_TEST(without_faults_jobs_may_fill_the_whole_wait)
{
	struct tpu_query large = large_job("4x8x8", LARGE_ID);

	fill(cluster_of_cubes(8));
	ck_assert_uint_eq(review(&large, 1), 0x0f);
	ck_assert_int_eq(start_on_first_cube(96 * HOUR, (struct tpu_standing){ 0 }), NOW);
	ck_assert_int_ge(start_on_first_cube(96 * HOUR + 1, (struct tpu_standing){ 0 }),
			 NOW + 96 * HOUR + large.duration_s);
	tear_down();
}
END_TEST

START_TEST(faults_add_a_margin_that_is_kept_when_cubes_break_or_heal)
{
	struct tpu_query large = large_job("4x8x8", LARGE_ID);

	fill(cluster_of_cubes(8));
	break_cube(7);
	ck_assert_uint_eq(review(&large, 1), 0x1f);
	ck_assert_int_eq(start_on_first_cube(48 * HOUR, (struct tpu_standing){ 0 }), NOW);
	ck_assert_int_gt(start_on_first_cube(48 * HOUR + 1, (struct tpu_standing){ 0 }), NOW);
	break_cube(1);
	ck_assert_uint_eq(review(&large, 1), 0x3f);
	cluster.board->cubes[1].working = cluster.board->cubes[7].working = TPU_WHOLE_CUBE;
	ck_assert_uint_eq(review(&large, 1), 0x3f);
	tear_down();
}
END_TEST

START_TEST(a_clearing_outranks_only_age_and_only_for_a_while)
{
	const time_t before = NOW - 2 * (time_t)AFTER_S;
	const struct {
		struct tpu_standing standing;
		bool passes;
	} cases[] = {
		{ { .priority = LARGE_PRIORITY, .since = NOW }, false },
		{ { .priority = LARGE_PRIORITY + 1, .since = before }, false },
		{ { .priority = LARGE_PRIORITY + 1, .since = NOW }, true },
		{ { .priority = LARGE_PRIORITY + 1, .since = NOW - 14 * (time_t)AFTER_S }, true },
		{ { .tier = 1, .since = before }, true },
		{ { .recovering = true }, true },
	};
	struct tpu_query large = large_job("4x8x8", LARGE_ID);

	fill(cluster_of_cubes(8));
	review(&large, 1);
	for (size_t i = 0; i < TPU_COUNT(cases); i++)
		ck_assert_msg((start_on_first_cube(200 * HOUR, cases[i].standing) == NOW) ==
				      cases[i].passes,
			      "case %zu", i);
	tear_down();
}
END_TEST

START_TEST(a_job_that_may_pass_still_prefers_open_cubes)
{
	struct tpu_query large = large_job("4x8x8", LARGE_ID);
	struct tpu_query hit = query_of("tpu7x", "2x4x4");
	struct tpu_placement placement;

	fill(cluster_of_cubes(8));
	break_cube(7);
	review(&large, 1);
	break_cube(0);
	cluster.board->cubes[7].working = TPU_WHOLE_CUBE;
	hit.standing.recovering = true;
	hit.duration_s = 500 * HOUR;
	ck_assert_int_eq(tpu_place(cluster.board, &hit, &placement), TPU_OK);
	ck_assert_ptr_null(cluster.board->cubes[placement.hosts[0] / TPU_CUBE_HOSTS].closure);
	tear_down();
}
END_TEST

START_TEST(each_pod_serves_the_largest_job_that_its_sound_cubes_could_hold)
{
	struct tpu_query jobs[] = { large_job("4x4x8", 1), large_job("4x8x8", 2),
				    large_job("4x4x12", 3), large_job("4x4x4", 4) };
	struct tpu_text text = { 0 };

	add_pod(&text, "tpu7x", 0, 4);
	add_pod(&text, "tpu7x", 4, 4);
	fill(cluster_of(&text));
	break_cube(3);
	break_cube(7);
	review(jobs, TPU_COUNT(jobs));
	ck_assert_uint_eq(cluster.board->cubes[0].closure->job_id, 3);
	ck_assert_uint_eq(cluster.board->cubes[4].closure->job_id, 1);
	ck_assert(!tpu_clearing_is_for(clearing, 2) && !tpu_clearing_is_for(clearing, 4));
	tear_down();
}
END_TEST

START_TEST(free_cubes_are_not_kept_for_a_job_that_does_not_start)
{
	struct tpu_query large = large_job("4x8x8", LARGE_ID);

	fill(cluster_of_cubes(8));
	tpu_board_reset(cluster.board);
	ck_assert_uint_eq(review(&large, 1), 0x0f);
	large.now += 60;
	ck_assert_uint_eq(review(&large, 1), 0x0f);
	large.now += HOUR;
	ck_assert_uint_eq(review(&large, 1), 0);
	ck_assert_uint_eq(review(&large, 1), 0);
	tear_down();
}
END_TEST

TEST_SUITE("clearing", only_a_large_job_that_has_waited_gets_a_clearing,
	   without_faults_jobs_may_fill_the_whole_wait,
	   faults_add_a_margin_that_is_kept_when_cubes_break_or_heal,
	   a_clearing_outranks_only_age_and_only_for_a_while,
	   a_job_that_may_pass_still_prefers_open_cubes,
	   each_pod_serves_the_largest_job_that_its_sound_cubes_could_hold,
	   free_cubes_are_not_kept_for_a_job_that_does_not_start)
