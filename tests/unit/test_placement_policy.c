/* Which of several legal slices is chosen. */
#include "tests/unit/cluster.h"

#define HOUR ((time_t)3600)
#define REFUSED (-1)

static int first_host(struct cluster cluster, struct tpu_query query)
{
	struct tpu_placement placement;

	query.not_after = NOW;
	return tpu_place(cluster.board, &query, &placement) == TPU_OK ? (int)placement.hosts[0]
								      : REFUSED;
}

START_TEST(sub_slices_take_broken_then_split_then_whole_cubes)
{
	struct cluster cluster = cluster_of_cubes(3);

	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "2x2x4")), 0);
	tpu_board_occupy(cluster.board, 1, 0x0001, 0, NOW + HOUR);
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "2x2x4")), 20);
	cluster.board->cubes[2].working = 0x7fff;
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "2x2x4")), 40);
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "2x2x1")), 46);
	cluster_destroy(cluster);
}
END_TEST

START_TEST(small_jobs_join_the_cube_that_is_busy_as_long_as_they_are)
{
	struct cluster cluster = cluster_of_cubes(2);
	struct tpu_query query = query_of("tpu7x", "2x2x1");

	tpu_board_occupy(cluster.board, 0, 0x0001, 0, NOW + HOUR);
	tpu_board_occupy(cluster.board, 1, 0x000f, 1, NOW + 48 * HOUR);
	query.duration_s = HOUR;
	ck_assert_int_eq(first_host(cluster, query), 1);
	query.duration_s = 40 * HOUR;
	ck_assert_int_eq(first_host(cluster, query), 20);
	cluster_destroy(cluster);
}
END_TEST

START_TEST(small_jobs_gather_on_the_broken_cube_that_will_be_whole_last)
{
	struct cluster cluster = cluster_of_cubes(3);

	for (uint32_t cube = 0; cube < 3; cube++)
		cluster.board->cubes[cube].working = 0x7fff;
	tpu_board_occupy(cluster.board, 1, 0x0100, 0, NOW + 2 * HOUR);
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "2x4x4")), 16);
	cluster.board->cubes[2].working = 0x3fff;
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "2x4x4")), 32);
	cluster_destroy(cluster);
}
END_TEST

START_TEST(a_plan_leaves_an_idle_cube_to_backfill_if_it_can)
{
	struct cluster cluster = cluster_of_cubes(3);
	struct tpu_query query = query_of("tpu7x", "4x4x8");
	struct tpu_placement placement;

	tpu_board_occupy(cluster.board, 1, TPU_WHOLE_CUBE, 0, NOW + HOUR);
	tpu_board_occupy(cluster.board, 2, TPU_WHOLE_CUBE, 0, NOW + HOUR);
	ck_assert_int_eq(tpu_place(cluster.board, &query, &placement), TPU_OK);
	ck_assert_int_eq(placement.start, NOW + HOUR);
	ck_assert_uint_eq(placement.hosts[0], 16);
	cluster_destroy(cluster);
}
END_TEST

START_TEST(lighter_hosts_come_first)
{
	struct cluster cluster = cluster_of_cubes(2);
	uint64_t weights[TPU_CUBE_HOSTS] = { [5] = 10 };

	tpu_board_set_weights(cluster.board, 0, weights);
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "4x4x4")), 16);
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "2x4x4")), 8);
	cluster_destroy(cluster);
}
END_TEST

START_TEST(degraded_cubes_go_to_sub_slices_and_to_tolerant_jobs_last)
{
	struct cluster cluster = cluster_of_cubes(2);
	struct tpu_query both = query_of("tpu7x", "4x4x8");
	struct tpu_query small = query_of("tpu7x", "2x2x2");

	cluster.board->cubes[0].degraded = true;
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "4x4x4")), 16);
	ck_assert_int_eq(first_host(cluster, both), 0);
	both.healthy_only = small.healthy_only = true;
	ck_assert_int_eq(first_host(cluster, both), REFUSED);
	ck_assert_int_eq(first_host(cluster, small), 0);
	cluster_destroy(cluster);
}
END_TEST

START_TEST(the_fullest_pod_that_will_do_is_used)
{
	struct tpu_text text = { 0 };
	struct cluster cluster;

	add_pod(&text, "tpu7x", 0, 4);
	add_pod(&text, "tpu7x", 4, 2);
	cluster = cluster_of(&text);
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "4x4x8")), 64);
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "4x4x12")), 0);
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "4x4x20")), REFUSED);
	cluster_destroy(cluster);
}
END_TEST

START_TEST(a_spare_cube_moves_to_the_cube_that_is_free_soonest)
{
	struct cluster cluster = cluster_of_cubes(3);
	struct tpu_query query = query_of("tpu7x", "4x4x4");

	tpu_board_occupy(cluster.board, 1, TPU_WHOLE_CUBE, 0, NOW + HOUR);
	tpu_board_occupy(cluster.board, 2, TPU_WHOLE_CUBE, 1, NOW + HOUR);
	tpu_board_choose_spares(cluster.board, 1);
	ck_assert_int_eq(first_host(cluster, query), REFUSED);
	query.may_use_spares = true;
	ck_assert_int_eq(first_host(cluster, query), 0);
	query.may_use_spares = false;
	cluster.board->cubes[2].borrowed = TPU_WHOLE_CUBE;
	tpu_board_choose_spares(cluster.board, 1);
	ck_assert_int_eq(first_host(cluster, query), 0);
	cluster_destroy(cluster);
}
END_TEST

START_TEST(a_range_takes_what_is_free_and_evicts_only_for_its_minimum)
{
	struct cluster cluster = cluster_of_cubes(3);
	struct tpu_query query = query_of("tpu7x", "4x4x4");
	struct tpu_placement placement;
	uint64_t costs[] = { 16 };

	tpu_board_occupy(cluster.board, 1, TPU_WHOLE_CUBE, 0, NOW + HOUR);
	query.max_slices = 3;
	query.eviction_costs = costs;
	query.n_allocations = 1;
	ck_assert_int_eq(tpu_place(cluster.board, &query, &placement), TPU_OK);
	ck_assert_uint_eq(placement.n_slices, 2);
	ck_assert_uint_eq(placement.n_victims, 0);
	query.min_slices = 3;
	ck_assert_int_eq(tpu_place(cluster.board, &query, &placement), TPU_OK);
	ck_assert_uint_eq(placement.n_victims, 1);
	cluster_destroy(cluster);
}
END_TEST

static void warm_cube(struct cluster cluster, uint32_t cube, const char *name, const char *shape)
{
	struct tpu_node_record record = { .warm = { .shape = query_of("tpu7x", shape).shape,
						    .until = NOW + 1 } };

	tpu_copy(record.warm.name.text, sizeof(record.warm.name.text), name);
	for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++)
		tpu_board_add_node_record(cluster.board, cube * TPU_CUBE_HOSTS + place, &record,
					  NOW);
}

START_TEST(a_warm_slice_is_reused_only_whole_and_otherwise_spared)
{
	struct cluster cluster = cluster_of_cubes(7);
	struct tpu_query query = query_of("tpu7x", "4x4x8");
	struct tpu_placement placement;

	warm_cube(cluster, 0, "a", "4x4x8");
	warm_cube(cluster, 1, "b", "4x4x8");
	warm_cube(cluster, 2, "a", "4x4x8");
	warm_cube(cluster, 3, "b", "4x4x8");
	tpu_board_occupy(cluster.board, 2, 1, 0, NOW + HOUR);
	ck_assert_int_eq(tpu_place(cluster.board, &query, &placement), TPU_OK);
	ck_assert_uint_eq(placement.hosts[0], 16);
	ck_assert_uint_eq(placement.hosts[16], 48);
	ck_assert_int_eq(first_host(cluster, query_of("tpu7x", "4x4x12")), 64);
	cluster_destroy(cluster);
}
END_TEST

TEST_SUITE("placement policy", a_warm_slice_is_reused_only_whole_and_otherwise_spared,
	   sub_slices_take_broken_then_split_then_whole_cubes,
	   small_jobs_join_the_cube_that_is_busy_as_long_as_they_are,
	   small_jobs_gather_on_the_broken_cube_that_will_be_whole_last,
	   a_plan_leaves_an_idle_cube_to_backfill_if_it_can, lighter_hosts_come_first,
	   degraded_cubes_go_to_sub_slices_and_to_tolerant_jobs_last,
	   the_fullest_pod_that_will_do_is_used,
	   a_spare_cube_moves_to_the_cube_that_is_free_soonest,
	   a_range_takes_what_is_free_and_evicts_only_for_its_minimum)
