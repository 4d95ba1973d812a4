/* Scenarios small enough to work out by hand, and laws that any simulation must obey. */
#include <math.h>

#include "tests/unit/suite.h"
#include "tools/tpuslice/simulate/engine/pools.h"

#define HOUR ((time_t)TPU_HOUR_S)
#define CUBE TPU_CUBE_HOSTS
/* A tiny job that only marks the end of the measured time. */
#define UNTIL(hours)                                                                               \
	{                                                                                          \
		(hours) * HOUR, 1, 1, 1                                                            \
	}

static struct tpu_config settings = {
	.default_fallback.mode = TPU_FALLBACK_NONE,
	.fallback_after_s = 60,
	.max_recoveries = 5,
	.progress_time_s = 600,
	.starvation_after_s = TPU_DAY_S,
};

static struct tpu_scenario pod_of(uint32_t n_cubes)
{
	return (struct tpu_scenario){ .n_cubes = n_cubes,
				      .units_per_host = 1,
				      .checkpoint_s = HOUR,
				      .restart_s = HOUR / 2,
				      .settings = &settings };
}

static struct tpu_tally simulate(struct tpu_scenario scenario, enum tpu_policy policy)
{
	struct tpu_tally tally = { 0 };
	struct tpu_error err;

	ck_assert_msg(tpu_simulate(&scenario, policy, 1, &tally, &err) == TPU_OK, "%s", err.text);
	return tally;
}

#define TRACE(array) (&(struct tpu_job_trace){ .jobs = (array), .n_jobs = TPU_COUNT(array) })

static double wait_h(const struct tpu_tally *tally, uint32_t n_hosts)
{
	return tally->sizes[tpu_size_of_hosts(n_hosts)].wait_s / HOUR;
}

static double utilisation(struct tpu_tally tally)
{
	return tally.useful_host_s / tally.capacity_host_s;
}

/* One host of the pod is down from 2.5 h to 6 h. */
static void add_one_fault(struct tpu_scenario *scenario)
{
	static struct tpu_outage outage = { 5 * HOUR / 2, 6 * HOUR };
	static size_t first_outage[] = { 0, 1 };
	static const struct tpu_fault_trace trace = { &outage, first_outage, 1, 1000 * HOUR };

	scenario->faults = &trace;
	scenario->n_traced_hosts = scenario->n_cubes * CUBE;
}

START_TEST(a_short_job_backfills_and_a_long_one_waits)
{
	struct tpu_traced_job jobs[] = {
		{ 0, 4 * HOUR, 4 * HOUR, CUBE }, { HOUR, HOUR, HOUR, 2 * CUBE },
		{ HOUR, HOUR, 5 * HOUR, 7 },     { HOUR, HOUR, 2 * HOUR, 4 },
		{ HOUR, HOUR, HOUR, 3 * CUBE },  UNTIL(10),
	};
	struct tpu_scenario scenario = pod_of(2);

	scenario.jobs = TRACE(jobs);
	for (enum tpu_policy policy = 0; policy < TPU_POLICIES; policy++) {
		struct tpu_tally tally = simulate(scenario, policy);

		ck_assert_uint_eq(tally.n_too_large, 1);
		ck_assert_double_eq_tol(utilisation(tally), (64 + 32 + 8 + 4) / 320.0, 1e-3);
		if (policy == TPU_POLICY_STATIC_POOLS)
			continue;
		ck_assert_double_eq_tol(wait_h(&tally, 2 * CUBE), 3, 1e-3);
		ck_assert_double_eq_tol(wait_h(&tally, 8), 4, 1e-3);
		ck_assert_double_eq_tol(wait_h(&tally, 4), 0, 1e-3);
	}
}
END_TEST

START_TEST(a_fault_costs_the_time_since_the_checkpoint_the_repair_and_the_restart)
{
	struct tpu_traced_job jobs[] = { { 0, 100 * HOUR, 100 * HOUR, 2 * CUBE }, UNTIL(10) };
	struct tpu_scenario scenario = pod_of(2);
	struct tpu_tally tally;

	scenario.jobs = TRACE(jobs);
	add_one_fault(&scenario);
	tally = simulate(scenario, TPU_POLICY_TPUSLICE);
	ck_assert_double_eq_tol(utilisation(tally), (2 + 3.5) / 10, 1e-3);
	ck_assert_double_eq_tol(tally.down_host_s, 3.5 * HOUR, 1);
	ck_assert_double_eq_tol(tally.restart_wait_s, 3.5 * HOUR, 1);
	ck_assert(tally.n_hits == 1 && !tally.n_instant_restarts && !tally.n_fallbacks);

	settings.default_fallback.mode = TPU_FALLBACK_AUTO;
	tally = simulate(scenario, TPU_POLICY_TPUSLICE);
	ck_assert_double_eq_tol(utilisation(tally), (2 + 7 / 2.0) / 10, 1e-3);
	ck_assert(tally.n_fallbacks == 1 && tally.restart_wait_s == 0);
	settings.default_fallback.mode = TPU_FALLBACK_NONE;

	settings.max_recoveries = 0;
	ck_assert_uint_eq(simulate(scenario, TPU_POLICY_TPUSLICE).n_held, 1);
	settings.max_recoveries = 5;
}
END_TEST

START_TEST(only_a_preemptible_job_makes_way)
{
	struct tpu_traced_job jobs[] = { { 0, 5 * HOUR, 5 * HOUR, 8 },
					 { HOUR, HOUR, HOUR, CUBE },
					 UNTIL(10) };
	struct tpu_scenario scenario = pod_of(1);
	struct tpu_tally tally;

	scenario.jobs = TRACE(jobs);
	scenario.preempt_below_hosts = 8;
	tally = simulate(scenario, TPU_POLICY_TPUSLICE);
	ck_assert(!tally.n_evictions && wait_h(&tally, CUBE) > 3.9);
	scenario.preempt_below_hosts = CUBE;
	tally = simulate(scenario, TPU_POLICY_TPUSLICE);
	ck_assert(tally.n_evictions == 1 && wait_h(&tally, CUBE) == 0);
	ck_assert_double_eq_tol(utilisation(tally), (40 + 16) / 160.0, 1e-3);
}
END_TEST

START_TEST(a_job_that_can_never_start_is_counted_and_ends_the_run)
{
	struct tpu_traced_job jobs[] = { { 0, HOUR, HOUR, 2 * CUBE }, { 0, HOUR, HOUR, 1 } };
	struct tpu_scenario scenario = pod_of(2);
	struct tpu_tally tally;

	settings.spare_cubes = 1;
	scenario.jobs = TRACE(jobs);
	scenario.backlog = 1;
	tally = simulate(scenario, TPU_POLICY_TPUSLICE);
	ck_assert(tally.sizes[tpu_size_of_hosts(2 * CUBE)].n_jobs == 1 &&
		  tally.sizes[0].n_jobs == 1);
	ck_assert(!tally.sizes[tpu_size_of_hosts(2 * CUBE)].n_started && !tally.sizes[0].n_started);
	settings.spare_cubes = 0;
}
END_TEST

static struct tpu_scenario mix_of(const char *name, uint32_t n_days, double availability)
{
	struct tpu_scenario scenario = pod_of(64);

	scenario.mix = tpu_mix_find(name);
	scenario.n_days = n_days;
	scenario.backlog = 50;
	scenario.mean_repair_s = TPU_DAY_S;
	scenario.mean_up_s = TPU_DAY_S * availability / (1 - availability);
	return scenario;
}

START_TEST(drawn_jobs_and_faults_have_the_load_and_availability_asked_for)
{
	struct tpu_scenario scenario = mix_of("cap8", 200, 0.99);
	struct tpu_tally tally;

	scenario.backlog = 0;
	scenario.load = 0.5;
	tally = simulate(scenario, TPU_POLICY_TPUSLICE);
	ck_assert_double_eq_tol(utilisation(tally), 0.5, 0.04);
	ck_assert_double_eq_tol(tally.down_host_s / tally.capacity_host_s, 0.01, 0.001);
	ck_assert(tally.down_host_s == simulate(scenario, TPU_POLICY_STATIC_POOLS).down_host_s);
}
END_TEST

START_TEST(no_policy_with_slices_beats_the_share_of_sound_cubes)
{
	struct tpu_scenario scenario = mix_of("cap8", 60, 0.99);
	double sub_cube_share = 0.036;
	double ceiling = pow(0.99, CUBE) / (1 - sub_cube_share);
	double sliced = utilisation(simulate(scenario, TPU_POLICY_TPUSLICE));

	ck_assert_double_lt(sliced, ceiling);
	ck_assert_double_gt(sliced, utilisation(simulate(scenario, TPU_POLICY_STATIC_POOLS)));
	ck_assert_double_gt(utilisation(simulate(scenario, TPU_POLICY_NO_TOPOLOGY)), ceiling);
}
END_TEST

START_TEST(the_largest_jobs_starve_under_faults_unless_cubes_are_cleared)
{
	struct tpu_scenario scenario = mix_of("hours", 30, 0.995);
	uint32_t largest = tpu_size_of_hosts(48 * CUBE);
	struct tpu_size_tally cleared = simulate(scenario, TPU_POLICY_TPUSLICE).sizes[largest];
	struct tpu_size_tally starved;

	settings.starvation_after_s = 0;
	starved = simulate(scenario, TPU_POLICY_TPUSLICE).sizes[largest];
	settings.starvation_after_s = TPU_DAY_S;
	ck_assert(cleared.n_jobs >= 5 && cleared.n_started == cleared.n_jobs);
	ck_assert_uint_lt(starved.n_started, starved.n_jobs);
}
END_TEST

START_TEST(static_pools_follow_the_demand_and_share_when_they_must)
{
	const uint32_t one = tpu_size_of_hosts(CUBE);
	const uint32_t four = tpu_size_of_hosts(4 * CUBE);
	double demand[TPU_MAX_SIZES] = { 0 };
	struct tpu_pools pools;

	demand[one] = 40;
	demand[four] = 10;
	tpu_pools_cut(demand, 16 * CUBE, &pools);
	ck_assert(pools.n_slices[one] == 8 && pools.n_slices[four] == 2);
	ck_assert_uint_eq(pools.pool_of[one], one);
	tpu_pools_cut(demand, 4 * CUBE, &pools);
	ck_assert(!pools.n_slices[one] && pools.n_slices[four] == 1);
	ck_assert_uint_eq(pools.pool_of[one], four);
}
END_TEST

static double use_h(const struct tpu_tally *tally, enum tpu_use use, uint32_t n_hosts)
{
	return tally->use_host_s[use] / n_hosts / HOUR;
}

/* Where the fault falls depends on the seed. */
static void assert_forming_after_a_fault(uint32_t n_hosts, double forming_h)
{
	struct tpu_traced_job jobs[] = { { 0, 100 * HOUR, 100 * HOUR, n_hosts }, UNTIL(10) };
	struct tpu_scenario scenario = pod_of(3);
	struct tpu_tally tally = { 0 };

	scenario.jobs = TRACE(jobs);
	scenario.form_s = HOUR / 4;
	scenario.deform_s = HOUR / 8;
	add_one_fault(&scenario);
	for (uint64_t seed = 1; seed <= 100 && !tally.use_host_s[TPU_USE_RESTARTING]; seed++) {
		tally = (struct tpu_tally){ 0 };
		ck_assert_int_eq(tpu_simulate(&scenario, TPU_POLICY_TPUSLICE, seed, &tally, NULL),
				 TPU_OK);
	}
	ck_assert_double_eq_tol(use_h(&tally, TPU_USE_FORMING, n_hosts), 0.25 + forming_h, 1e-3);
	ck_assert_double_eq_tol(use_h(&tally, TPU_USE_REDONE, n_hosts), 0.25, 1e-3);
	ck_assert_double_eq_tol(use_h(&tally, TPU_USE_RESTARTING, n_hosts), 0.5, 1e-3);
}

START_TEST(a_new_slice_waits_for_the_deform_of_its_own_hosts_alone)
{
	assert_forming_after_a_fault(8, 0.25);
	assert_forming_after_a_fault(CUBE, 0.25);
	assert_forming_after_a_fault(2 * CUBE, 0.125 + 0.25);
}
END_TEST

START_TEST(a_hang_costs_the_watchdog_the_work_since_the_checkpoint_and_a_restart_in_place)
{
	struct tpu_traced_job jobs[] = { UNTIL(0), UNTIL(20000) };
	struct tpu_scenario scenario = pod_of(3);
	struct tpu_tally tally;
	double n_hangs, all_h = 0;

	scenario.jobs = TRACE(jobs);
	scenario.followed_hosts = 2 * CUBE;
	scenario.form_s = HOUR;
	scenario.mean_hang_s = 2.0 * CUBE * 20 * HOUR;
	scenario.watchdog_s = HOUR / 4;
	tally = simulate(scenario, TPU_POLICY_TPUSLICE);
	n_hangs = (double)tally.n_hangs;
	ck_assert_double_eq_tol(n_hangs, 20000 / 20.75, 100);
	ck_assert_double_eq_tol(use_h(&tally, TPU_USE_HUNG, 2 * CUBE), n_hangs / 4, 0.26);
	ck_assert_double_eq_tol(use_h(&tally, TPU_USE_RESTARTING, 2 * CUBE), n_hangs / 2, 0.51);
	ck_assert_double_eq_tol(use_h(&tally, TPU_USE_REDONE, 2 * CUBE) / n_hangs, 0.5, 0.05);
	ck_assert_double_eq_tol(use_h(&tally, TPU_USE_FORMING, 2 * CUBE), 1, 1e-3);
	for (enum tpu_use use = 0; use < TPU_USES; use++)
		all_h += use_h(&tally, use, 2 * CUBE);
	ck_assert_double_eq_tol(all_h, 20000, 1e-2);
}
END_TEST

START_TEST(a_range_starts_on_half_and_regrows_at_the_cost_of_a_restart)
{
	struct tpu_traced_job jobs[] = { { 0, 2 * HOUR, 2 * HOUR, CUBE },
					 { 0, 5 * HOUR, 5 * HOUR, 2 * CUBE },
					 UNTIL(10) };
	struct tpu_scenario scenario = pod_of(2);
	struct tpu_tally tally;

	scenario.jobs = TRACE(jobs);
	scenario.willing_share = 0.5;
	ck_assert_double_eq_tol(simulate(scenario, TPU_POLICY_TPUSLICE).willing.wait_s, 2 * HOUR,
				1);
	scenario.ranges = true;
	tally = simulate(scenario, TPU_POLICY_TPUSLICE);
	ck_assert(tally.willing.n_started == 1 && !tally.willing.wait_s && tally.n_regrown == 1);
	ck_assert_double_eq_tol(use_h(&tally, TPU_USE_RESTARTING, 2 * CUBE), 0.5, 1e-3);
	ck_assert_double_eq_tol(tally.useful_host_s / HOUR, 2 * CUBE + 5 * 2 * CUBE, 1e-2);
}
END_TEST

START_TEST(a_move_frees_a_cube_at_the_cost_of_a_restart)
{
	struct tpu_traced_job jobs[] = { { 0, HOUR, 20 * HOUR, 8 },
					 { 0, 20 * HOUR, 20 * HOUR, 8 },
					 { 1, 20 * HOUR, 20 * HOUR, 4 },
					 { 2 * HOUR, HOUR, HOUR, CUBE },
					 UNTIL(30) };
	struct tpu_scenario scenario = pod_of(2);
	struct tpu_tally tally;

	scenario.jobs = TRACE(jobs);
	scenario.willing_share = 1;
	tally = simulate(scenario, TPU_POLICY_TPUSLICE);
	ck_assert_double_eq_tol(wait_h(&tally, CUBE), 18, 1e-2);
	scenario.moves = true;
	tally = simulate(scenario, TPU_POLICY_TPUSLICE);
	ck_assert(wait_h(&tally, CUBE) == 0 && tally.n_moved == 1);
	ck_assert_double_eq_tol(use_h(&tally, TPU_USE_RESTARTING, 4), 0.5, 1e-3);
}
END_TEST

TEST_SUITE("simulation", a_new_slice_waits_for_the_deform_of_its_own_hosts_alone,
	   a_hang_costs_the_watchdog_the_work_since_the_checkpoint_and_a_restart_in_place,
	   a_range_starts_on_half_and_regrows_at_the_cost_of_a_restart,
	   a_move_frees_a_cube_at_the_cost_of_a_restart, a_short_job_backfills_and_a_long_one_waits,
	   a_fault_costs_the_time_since_the_checkpoint_the_repair_and_the_restart,
	   only_a_preemptible_job_makes_way, a_job_that_can_never_start_is_counted_and_ends_the_run,
	   drawn_jobs_and_faults_have_the_load_and_availability_asked_for,
	   no_policy_with_slices_beats_the_share_of_sound_cubes,
	   the_largest_jobs_starve_under_faults_unless_cubes_are_cleared,
	   static_pools_follow_the_demand_and_share_when_they_must)
