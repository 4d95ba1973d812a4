/* Ranges of shapes and defragmenting, by example and against brute force. */
#include "lib/base/random.h"
#include "lib/policy/placement/defragment.h"
#include "lib/policy/placement/largest.h"
#include "tests/unit/cluster.h"

#define N_CUBES 4
#define N_HOSTS (N_CUBES * TPU_CUBE_HOSTS)
#define RESTART_S 600
#define LATER (NOW + 10000)

static const char *const sub_slices[] = { "2x2x1", "2x2x2", "2x2x4", "2x4x4" };

struct scene {
	struct cluster cluster;
	struct tpu_mover movers[N_HOSTS];
	uint32_t n_movers;
	uint16_t waiter_hosts[N_CUBES];
	struct tpu_move_plan plan;
};

/* The allocation is the first host. */
static void run(struct scene *scene, uint32_t first_host, uint32_t n_hosts, bool movable)
{
	tpu_board_occupy(scene->cluster.board, first_host / TPU_CUBE_HOSTS,
			 tpu_run_mask(first_host, n_hosts), first_host, LATER);
	if (movable)
		scene->movers[scene->n_movers++] = (struct tpu_mover){
			.allocation = first_host,
			.query = query_of("tpu7x", sub_slices[__builtin_ctz(n_hosts)]),
		};
}

static bool defragment(struct scene *scene, const char *shape, time_t restart_s)
{
	struct tpu_query waiter = query_of("tpu7x", shape);

	scene->plan.waiter_hosts = scene->waiter_hosts;
	return tpu_defragment(scene->cluster.board,
			      &(struct tpu_defragmenting){ &waiter, scene->movers, scene->n_movers,
							   N_HOSTS, restart_s },
			      &scene->plan);
}

START_TEST(the_cube_with_the_fewest_chips_moves_to_a_broken_one)
{
	struct scene scene = { .cluster = cluster_of_cubes(N_CUBES) };

	run(&scene, 0, 8, true);
	run(&scene, 16, 2, true);
	run(&scene, 20, 4, true);
	run(&scene, 32, 1, false);
	scene.cluster.board->cubes[3].working = 0xfffe;
	ck_assert(defragment(&scene, "4x4x4", RESTART_S));
	ck_assert(scene.plan.n_moves == 2 && scene.waiter_hosts[1] == TPU_WHOLE_CUBE);
	ck_assert(scene.plan.moves[0].cube == 3 && scene.plan.moves[0].hosts == 0x00f0);
	ck_assert(scene.plan.moves[1].cube == 3 && scene.plan.moves[1].hosts == 0x000c);
	ck_assert(!defragment(&scene, "4x4x12", RESTART_S));
	ck_assert(!defragment(&scene, "4x4x4", LATER - NOW));

	scene.movers[1].n_moves = TPU_MAX_MOVES_OF_JOB;
	ck_assert(defragment(&scene, "4x4x4", RESTART_S) && scene.waiter_hosts[0]);
	scene.movers[0].n_moves = 1;
	scene.movers[0].since = NOW - RESTART_S + 1;
	ck_assert(!defragment(&scene, "4x4x4", RESTART_S));
	cluster_destroy(scene.cluster);
}
END_TEST

START_TEST(nobody_moves_for_a_job_that_can_start)
{
	struct scene scene = { .cluster = cluster_of_cubes(N_CUBES) };

	run(&scene, 0, 1, true);
	run(&scene, 16, 1, true);
	ck_assert(!defragment(&scene, "4x4x8", RESTART_S));
	ck_assert(defragment(&scene, "4x4x12", RESTART_S) && scene.plan.n_moves == 1);
	ck_assert(!defragment(&scene, "4x8x8", RESTART_S));
	cluster_destroy(scene.cluster);
}
END_TEST

static void fill_at_random(struct scene *scene, struct tpu_random *random, uint16_t *movable)
{
	for (uint32_t host = 0, n_hosts; host < N_HOSTS; host += n_hosts) {
		uint32_t fate = tpu_random_below(random, 24);

		n_hosts = 1U << tpu_random_below(random, (uint32_t)__builtin_ctz(host | 8) + 1);
		if (fate == 0)
			scene->cluster.board->cubes[host / TPU_CUBE_HOSTS].working &=
				~tpu_run_mask(host, 1);
		else if (fate < 12)
			run(scene, host, n_hosts, fate > 2);
		if (fate > 2 && fate < 12)
			movable[host / TPU_CUBE_HOSTS] |= tpu_run_mask(host, n_hosts);
	}
}

/* Largest first into aligned runs, which is exact for sizes that are powers of two. */
static bool could_empty(const struct scene *scene, uint32_t source)
{
	uint16_t room[N_CUBES];

	for (uint32_t cube = 0; cube < N_CUBES; cube++) {
		const struct tpu_cube_state *state = &scene->cluster.board->cubes[cube];

		room[cube] = cube == source ? 0 : state->working & ~state->busy;
	}
	for (uint32_t n_hosts = 8; n_hosts; n_hosts /= 2) {
		for (const struct tpu_mover *mover = scene->movers;
		     mover < scene->movers + scene->n_movers; mover++) {
			uint32_t host = 0;

			if (mover->allocation / TPU_CUBE_HOSTS != source ||
			    tpu_shape_hosts(mover->query.shape, TPU_HOST_CHIPS) != n_hosts)
				continue;
			while (host < N_HOSTS &&
			       ~room[host / TPU_CUBE_HOSTS] & tpu_run_mask(host, n_hosts))
				host += n_hosts;
			if (host == N_HOSTS)
				return false;
			room[host / TPU_CUBE_HOSTS] &= ~tpu_run_mask(host, n_hosts);
		}
	}
	return true;
}

/* Carries the plan out on the board. */
static int count_moved_hosts(struct scene *scene)
{
	int n_hosts = 0;

	for (uint32_t i = 0; i < scene->plan.n_moves; i++) {
		const struct tpu_move *move = &scene->plan.moves[i];
		struct tpu_cube_state *state = &scene->cluster.board->cubes[move->cube];

		ck_assert(!scene->waiter_hosts[move->cube]);
		ck_assert_uint_eq(move->hosts & state->working & ~state->busy, move->hosts);
		state->busy |= move->hosts;
		n_hosts += __builtin_popcount(move->hosts);
	}
	return n_hosts;
}

START_TEST(a_plan_for_one_cube_moves_as_few_chips_as_any)
{
	struct tpu_random random = { 16 };
	uint32_t n_plans = 0;

	for (int round = 0; round < 2000; round++) {
		struct scene scene = { .cluster = cluster_of_cubes(N_CUBES) };
		uint16_t movable[N_CUBES] = { 0 };
		int fewest = N_HOSTS;

		fill_at_random(&scene, &random, movable);
		for (uint32_t cube = 0; cube < N_CUBES; cube++) {
			const struct tpu_cube_state *state = &scene.cluster.board->cubes[cube];

			if (tpu_cube_is_sound(state) && state->busy == movable[cube] &&
			    __builtin_popcount(state->busy) < fewest && could_empty(&scene, cube))
				fewest = __builtin_popcount(state->busy);
		}
		ck_assert_int_eq(defragment(&scene, "4x4x4", RESTART_S),
				 fewest && fewest < N_HOSTS);
		if (fewest && fewest < N_HOSTS) {
			ck_assert_int_eq(count_moved_hosts(&scene), fewest);
			n_plans++;
		}
		cluster_destroy(scene.cluster);
	}
	ck_assert_uint_gt(n_plans, 500);
}
END_TEST

static const char *largest(struct cluster cluster, struct tpu_query query,
			   struct tpu_placement *placement)
{
	static struct tpu_name name;
	struct tpu_shape shapes[] = { query_of("tpu7x", "4x8x8").shape,
				      query_of("tpu7x", "4x4x8").shape, query.shape };

	if (tpu_place_largest(cluster.board, &query, shapes, TPU_COUNT(shapes), placement) !=
	    TPU_OK)
		return "none";
	ck_assert_uint_eq(placement->hosts_per_slice, tpu_shape_hosts(query.shape, TPU_HOST_CHIPS));
	name = tpu_shape_name(query.shape);
	return name.text;
}

START_TEST(a_range_gets_the_earliest_start_and_then_the_largest_shape)
{
	struct cluster cluster = cluster_of_cubes(N_CUBES);
	struct tpu_query query = query_of("tpu7x", "4x4x4");
	uint64_t costs[] = { 4, 3, 2, 1 };
	uint16_t required[N_CUBES] = { 1, 1 };
	struct tpu_placement placement;

	ck_assert_str_eq(largest(cluster, query, &placement), "4x8x8");
	tpu_board_occupy(cluster.board, 3, 1, 3, LATER + 1);
	ck_assert_str_eq(largest(cluster, query, &placement), "4x4x8");
	query.required = required;
	ck_assert_str_eq(largest(cluster, query, &placement), "4x4x8");
	query.required = NULL;
	tpu_board_occupy(cluster.board, 2, 1, 2, LATER + 1);
	tpu_board_occupy(cluster.board, 1, 1, 1, LATER);
	ck_assert_str_eq(largest(cluster, query, &placement), "4x4x4");
	tpu_board_occupy(cluster.board, 0, 1, 0, LATER);
	ck_assert_str_eq(largest(cluster, query, &placement), "4x4x8");
	ck_assert_int_eq(placement.start, LATER);
	query.not_after = NOW;
	ck_assert_str_eq(largest(cluster, query, &placement), "none");

	query.eviction_costs = costs;
	query.n_allocations = TPU_COUNT(costs);
	ck_assert_str_eq(largest(cluster, query, &placement), "4x4x4");
	ck_assert(placement.n_victims == 1 && placement.victims[0] == 3);
	tpu_board_vacate(cluster.board, 0, 1);
	tpu_board_vacate(cluster.board, 1, 1);
	ck_assert_str_eq(largest(cluster, query, &placement), "4x4x8");
	ck_assert_uint_eq(placement.n_victims, 0);
	cluster_destroy(cluster);
}
END_TEST

START_TEST(doubling_pays_when_more_than_two_restarts_of_time_are_left)
{
	ck_assert(tpu_growth_pays(64, 128, 2 * RESTART_S + 1, RESTART_S));
	ck_assert(!tpu_growth_pays(64, 128, (time_t)2 * RESTART_S, RESTART_S));
	ck_assert(!tpu_growth_pays(64, 64, LATER, RESTART_S));
}
END_TEST

TEST_SUITE("bending", the_cube_with_the_fewest_chips_moves_to_a_broken_one,
	   nobody_moves_for_a_job_that_can_start, a_plan_for_one_cube_moves_as_few_chips_as_any,
	   a_range_gets_the_earliest_start_and_then_the_largest_shape,
	   doubling_pays_when_more_than_two_restarts_of_time_are_left)
