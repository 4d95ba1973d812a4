#include "lib/base/random.h"
#include "lib/model/record/heartbeat.h"
#include "tests/unit/configs.h"
#include "tools/tpuslice/watch/decision.h"
#include "tools/tpuslice/watch/survey_plan.h"

#include <unistd.h>

#define NOON 1800000000

/* One host, with a Slurm that does as it is told. */
struct bench {
	struct tpu_config *config;
	struct tpu_node node;
	struct tpu_reason reason;
	struct tpu_past_faults past_faults;
	struct tpu_finding finding;
	time_t now;
};

static void set_up(struct bench *bench, const char *settings)
{
	*bench = (struct bench){ .config = config_of_pods(1, 1, settings), .now = NOON };
	bench->node.reason = bench->reason.text;
	bench->node.slurmd_start_time = NOON;
}

static void drain_by_hand(struct bench *bench, const char *reason)
{
	bench->node.drained = true;
	tpu_copy(bench->reason.text, sizeof(bench->reason.text), reason);
}

static struct tpu_host_decision observe(struct bench *bench, enum tpu_host_state state)
{
	struct tpu_host_decision decision;

	bench->finding.state = state;
	decision = tpu_host_decide(bench->config, bench->finding, &bench->node, bench->now,
				   &bench->past_faults);
	if (decision.drain)
		drain_by_hand(bench, decision.reason.text);
	bench->node.down |= decision.set_down;
	if (decision.resume) {
		bench->node.drained = bench->node.down = false;
		bench->reason.text[0] = '\0';
		tpu_past_faults_release(&bench->past_faults);
	}
	return decision;
}

static time_t seconds_until_resumed(struct bench *bench)
{
	time_t repaired = bench->now;

	while (!observe(bench, TPU_HOST_HEALTHY).resume) {
		assert_contains(bench->node.reason, "tpuslice: probation (until 20");
		bench->now++;
	}
	return bench->now - repaired;
}

static time_t probation_after(struct bench *bench, enum tpu_host_state fault)
{
	ck_assert(observe(bench, fault).drain);
	ck_assert(!observe(bench, fault).drain);
	return seconds_until_resumed(bench);
}

START_TEST(reasons_name_their_outage)
{
	for (enum tpu_outage outage = TPU_OUTAGE_CHIP; outage < TPU_OUTAGE_OTHER; outage++) {
		ck_assert_int_eq(tpu_outage_of_reason(tpu_outage_reason(outage, NULL).text),
				 outage);
		ck_assert_int_eq(tpu_outage_of_reason(tpu_outage_reason(outage, "x").text), outage);
	}
	ck_assert_int_eq(tpu_outage_of_reason("tpuslice: link error : reboot issued"),
			 TPU_OUTAGE_LINK);
	ck_assert_int_eq(tpu_outage_of_reason("tpuslice: chip errors, see ticket"),
			 TPU_OUTAGE_OTHER);
	ck_assert_int_eq(tpu_outage_of_reason("chip error"), TPU_OUTAGE_OTHER);
	ck_assert_str_eq(tpu_outage_reason(TPU_OUTAGE_ADMIN, "a\nb").text,
			 "tpuslice: drained by an admin (a?b)");
}

START_TEST(probation_grows_to_its_limit_and_is_forgotten)
{
	static const time_t expected[] = { 0, 10, 40, 160, 300, 300 };
	struct bench bench;

	set_up(&bench, "Probation=10 MaxProbation=300");
	for (size_t i = 0; i < TPU_COUNT(expected); i++)
		ck_assert_int_eq(probation_after(&bench, TPU_HOST_CHIP_ERROR), expected[i]);
	bench.now += TPU_FAULT_MEMORY_S;
	ck_assert_int_eq(probation_after(&bench, TPU_HOST_LINK_ERROR), 0);
	tpu_config_destroy(bench.config);
}

START_TEST(a_relapse_starts_a_longer_probation)
{
	struct bench bench;

	set_up(&bench, "Probation=10");
	probation_after(&bench, TPU_HOST_CHIP_ERROR);
	observe(&bench, TPU_HOST_CHIP_ERROR);
	ck_assert(!observe(&bench, TPU_HOST_HEALTHY).resume);
	bench.now += 9;
	ck_assert_int_eq(probation_after(&bench, TPU_HOST_HBM_ERROR), 40);
	tpu_config_destroy(bench.config);
}

START_TEST(a_mended_host_waits_for_the_form_that_its_fault_may_have_spoilt)
{
	struct bench bench;

	set_up(&bench, "");
	bench.finding.is_forming = true;
	ck_assert(observe(&bench, TPU_HOST_HBM_ERROR).drain);
	ck_assert(!observe(&bench, TPU_HOST_HEALTHY).resume);
	bench.finding.is_forming = false;
	ck_assert(observe(&bench, TPU_HOST_HEALTHY).resume);
	ck_assert_uint_eq(bench.past_faults.count, 1);
	tpu_config_destroy(bench.config);
}

START_TEST(a_resume_that_slurmctld_forgot_is_no_new_fault)
{
	struct bench bench;

	set_up(&bench, "");
	observe(&bench, TPU_HOST_CHIP_ERROR);
	ck_assert(observe(&bench, TPU_HOST_HEALTHY).resume);
	bench.past_faults.resume_time = bench.now;

	bench.node.reason_time = bench.now - 1;
	drain_by_hand(&bench, "tpuslice: chip error");
	ck_assert(observe(&bench, TPU_HOST_HEALTHY).resume);
	ck_assert_uint_eq(bench.past_faults.count, 1);

	bench.node.reason_time = bench.now;
	drain_by_hand(&bench, "tpuslice: chip error");
	ck_assert(!observe(&bench, TPU_HOST_HEALTHY).resume);
	ck_assert_uint_eq(bench.past_faults.count, 2);
	tpu_config_destroy(bench.config);
}

START_TEST(one_outage_with_several_faces_counts_once)
{
	struct bench bench;

	set_up(&bench, "");
	observe(&bench, TPU_HOST_CHIP_ERROR);
	ck_assert_int_eq(probation_after(&bench, TPU_HOST_MISSING), 0);
	ck_assert_int_eq(bench.past_faults.count, 1);
	tpu_config_destroy(bench.config);
}

START_TEST(maintenance_and_spot_are_no_fault)
{
	struct bench bench;

	set_up(&bench, "");
	for (int i = 0; i < 3; i++) {
		observe(&bench, TPU_HOST_MAINTENANCE);
		ck_assert_int_eq(probation_after(&bench, TPU_HOST_MISSING), 0);
		ck_assert_int_eq(probation_after(&bench, TPU_HOST_PREEMPTING), 0);
	}
	bench.finding.spot = true;
	ck_assert_int_eq(probation_after(&bench, TPU_HOST_MISSING), 0);
	ck_assert_int_eq(bench.past_faults.count, 0);
	tpu_config_destroy(bench.config);
}

START_TEST(maintenance_drains_only_when_near)
{
	struct bench bench;

	set_up(&bench, "MaintenanceLead=100");
	bench.finding.maintenance_time = NOON + 101;
	ck_assert(!observe(&bench, TPU_HOST_MAINTENANCE).drain);
	bench.now++;
	ck_assert_str_eq(observe(&bench, TPU_HOST_MAINTENANCE).reason.text,
			 "tpuslice: maintenance (from 2027-01-15T08:01:41Z)");
	bench.finding.maintenance_time += 1000;
	ck_assert(observe(&bench, TPU_HOST_MAINTENANCE).resume);
	tpu_config_destroy(bench.config);
}

START_TEST(a_blamed_form_always_serves_probation)
{
	struct bench bench;

	set_up(&bench, "Probation=10");
	drain_by_hand(&bench, "tpuslice: forming failed");
	ck_assert_int_eq(seconds_until_resumed(&bench), 10);
	tpu_config_destroy(bench.config);
}

START_TEST(a_clock_set_back_does_not_prolong_probation)
{
	struct bench bench;

	set_up(&bench, "Probation=10");
	drain_by_hand(&bench, "tpuslice: forming failed");
	observe(&bench, TPU_HOST_HEALTHY);
	bench.now -= 86400;
	ck_assert_int_eq(seconds_until_resumed(&bench), 10);
	tpu_config_destroy(bench.config);
}

START_TEST(others_drains_are_neither_resumed_nor_renamed)
{
	static const char *const reasons[] = {
		"bad fan",
		"",
		"Not responding",
		"tpuslice: host check: chip 2 is held",
		"tpuslice: drained by an admin",
		"tpuslice: reported faulty (wrong sums)",
	};
	struct bench bench;

	for (size_t i = 0; i < TPU_COUNT(reasons); i++) {
		set_up(&bench, "");
		drain_by_hand(&bench, reasons[i]);
		for (enum tpu_host_state state = TPU_HOST_PREEMPTING; state; state--)
			observe(&bench, state);
		ck_assert(bench.node.drained);
		ck_assert_str_eq(bench.node.reason, reasons[i]);
		tpu_config_destroy(bench.config);
	}
}

START_TEST(a_host_that_slurm_timed_out_is_taken_over_only_if_broken)
{
	struct bench bench;

	set_up(&bench, "");
	drain_by_hand(&bench, "Not responding");
	bench.node.drained = false;
	bench.node.down = true;
	ck_assert(!observe(&bench, TPU_HOST_HEALTHY).resume);
	ck_assert_int_eq(probation_after(&bench, TPU_HOST_MISSING), 0);
	tpu_config_destroy(bench.config);
}

START_TEST(a_dead_host_is_set_down_once_recovery_has_had_its_chance)
{
	struct bench bench;

	set_up(&bench, "");
	bench.node.allocated = true;
	ck_assert(!observe(&bench, TPU_HOST_MISSING).set_down);
	ck_assert(bench.node.drained);
	bench.finding.missing_s = TPU_DOWN_GRACE_S;
	ck_assert(observe(&bench, TPU_HOST_MISSING).set_down);
	bench.node.allocated = bench.node.down = false;
	ck_assert(!observe(&bench, TPU_HOST_MISSING).set_down);
	tpu_config_destroy(bench.config);
}

START_TEST(a_host_that_booted_before_its_fault_showed_is_taken_over)
{
	struct bench bench;

	set_up(&bench, "");
	bench.node.down = true;
	tpu_copy(bench.reason.text, sizeof(bench.reason.text), "Node unexpectedly rebooted");
	ck_assert(!observe(&bench, TPU_HOST_HEALTHY).resume);
	ck_assert_int_eq(probation_after(&bench, TPU_HOST_MISSING), 0);
	tpu_config_destroy(bench.config);
}

START_TEST(a_host_returns_only_when_its_slurmd_has_answered)
{
	struct bench bench;

	set_up(&bench, "");
	ck_assert(observe(&bench, TPU_HOST_MISSING).set_down);
	bench.node.reason_time = NOON + 1;
	ck_assert(observe(&bench, TPU_HOST_HEALTHY).call);
	bench.node.drained = false;
	bench.node.not_responding = true;
	ck_assert(!observe(&bench, TPU_HOST_HEALTHY).resume);
	bench.node.not_responding = false;
	bench.node.rebooting = true;
	ck_assert(!observe(&bench, TPU_HOST_HEALTHY).resume);
	bench.node.rebooting = false;
	ck_assert(observe(&bench, TPU_HOST_HEALTHY).resume);
	tpu_config_destroy(bench.config);
}

START_TEST(unknown_invalid_and_powered_down_hosts_are_left_alone)
{
	struct bench bench;

	set_up(&bench, "");
	bench.node.dormant = true;
	ck_assert(!observe(&bench, TPU_HOST_MISSING).drain);
	drain_by_hand(&bench, "tpuslice: chip error");
	ck_assert(!observe(&bench, TPU_HOST_UNKNOWN).resume);
	bench.node.invalid = true;
	ck_assert(!observe(&bench, TPU_HOST_HEALTHY).resume);
	tpu_config_destroy(bench.config);
}

START_TEST(past_faults_are_stored_by_name)
{
	struct tpu_config *before = config_of_pods(1, 2, "");
	struct tpu_config *after =
		parse_config(EXEC_FABRIC "Pod=p Generation=tpu7x\nCube=c Pod=p Nodes=t[16-31]\n");
	struct tpu_past_faults written[2 * TPU_CUBE_HOSTS] = {
		[3] = { .count = 1, .last_time = NOON },
		[17] = { 3, NOON - 5, true, 240, NOON },
		[18] = { .count = 9, .last_time = NOON - TPU_FAULT_MEMORY_S - 1 },
	};
	struct tpu_past_faults read[TPU_CUBE_HOSTS] = { 0 };
	char *text = tpu_past_faults_format(written, &before->inventory, NOON);

	ck_assert_int_eq(tpu_past_faults_parse(text, &after->inventory, read, NULL), TPU_OK);
	ck_assert(tpu_past_faults_equal(&read[1], &written[17]));
	ck_assert_int_eq(read[2].count + read[3].count, 0);
	free(text);
	tpu_config_destroy(before);
	tpu_config_destroy(after);
}

START_TEST(a_damaged_fault_history_is_refused)
{
	static const char *const texts[] = {
		"",
		"[]",
		"{\"v\":1",
		"{\"v\":2,\"hosts\":{}}",
		"{\"v\":1,\"hosts\":{\"t0\":{\"faults\":-1}}}",
	};
	struct tpu_config *config = config_of_pods(1, 1, "");
	struct tpu_past_faults all[TPU_CUBE_HOSTS] = { 0 };

	for (size_t i = 0; i < TPU_COUNT(texts); i++)
		ck_assert_int_eq(tpu_past_faults_parse(texts[i], &config->inventory, all, NULL),
				 TPU_BAD_INPUT);
	tpu_config_destroy(config);
}

#define N_CUBES 1440

/* The longest waits of running and other cubes, in rounds, with 20 requests a round. */
static void run_surveys(uint32_t n_running, int64_t longest[2])
{
	const struct tpu_pace pace = { .probe_ms = 500, .survey_ms = 5000, .requests = 20 };
	struct tpu_turn *turns = calloc(N_CUBES, sizeof(*turns));
	struct tpu_random random = { n_running };
	uint32_t chosen[N_CUBES];

	for (uint32_t n_marked = 0; n_marked < n_running;) {
		struct tpu_turn *turn = &turns[tpu_random_below(&random, N_CUBES)];

		n_marked += !turn->running;
		turn->running = true;
	}
	for (int64_t now_ms = 500; now_ms < 400000; now_ms += 500) {
		size_t n_chosen = tpu_survey_choose(turns, N_CUBES, pace, now_ms, chosen);

		ck_assert_uint_eq(n_chosen, pace.requests);
		for (uint32_t cube = 0; cube < N_CUBES; cube++) {
			int64_t waited = (now_ms - turns[cube].asked_ms) / 500;

			if (waited > longest[turns[cube].running])
				longest[turns[cube].running] = waited;
		}
		for (size_t i = 0; i < n_chosen; i++)
			tpu_turn_take(&turns[chosen[i]], true, now_ms);
	}
	free(turns);
}

START_TEST(running_cubes_come_first_and_none_starves)
{
	int64_t few[2] = { 0 };
	int64_t many[2] = { 0 };

	run_surveys(10, few);
	ck_assert_int_eq(few[true], 1);
	ck_assert_int_eq(few[false], (N_CUBES - 10) / 10);
	run_surveys(300, many);
	ck_assert_int_eq(many[true], 300 / 15);
	ck_assert_int_eq(many[false], (N_CUBES - 300) / 5);
}

static int turns_in_ten_seconds(struct tpu_turn turn, bool answers)
{
	const struct tpu_pace pace = { .probe_ms = 500, .survey_ms = 5000, .requests = 0 };
	int count = 0;
	uint32_t cube;

	for (int64_t now_ms = 1000; now_ms < 11000; now_ms += 500)
		if (tpu_survey_choose(&turn, 1, pace, now_ms, &cube)) {
			tpu_turn_take(&turn, answers, now_ms);
			count++;
		}
	return count;
}

START_TEST(each_kind_of_cube_has_its_pace)
{
	struct tpu_turn stirred = { .asked_ms = 999 };

	tpu_turn_stir(&stirred, 1000);
	ck_assert_int_eq(turns_in_ten_seconds((struct tpu_turn){ 0 }, true), 2);
	ck_assert_int_eq(turns_in_ten_seconds(stirred, true), 10);
	ck_assert_int_eq(turns_in_ten_seconds((struct tpu_turn){ .running = true }, true), 20);
	ck_assert_int_eq(turns_in_ten_seconds((struct tpu_turn){ .running = true }, false), 4);
}

START_TEST(the_heartbeat_is_read_as_written)
{
	struct tpu_heartbeat written = { .time = NOON, .host = "ctl", .pid = 7, .stalest_s = 3 };
	char directory[] = "/tmp/tpuslice-XXXXXX";
	struct tpu_heartbeat read;

	ck_assert_ptr_nonnull(mkdtemp(directory));
	ck_assert_int_eq(tpu_heartbeat_load(directory, &read, NULL), TPU_NOT_FOUND);
	written.tallies[TPU_TALLY_DRAINS] = 12;
	tpu_error_set(&written.troubles[TPU_TROUBLE_FABRIC], TPU_NOT_NOW, "over quota");
	ck_assert_int_eq(tpu_heartbeat_save(directory, &written, NULL), TPU_OK);
	ck_assert_int_eq(tpu_heartbeat_load(directory, &read, NULL), TPU_OK);
	ck_assert(read.pid == 7 && read.stalest_s == 3 && read.tallies[TPU_TALLY_DRAINS] == 12);
	ck_assert_str_eq(read.troubles[TPU_TROUBLE_FABRIC].text, "over quota");
	ck_assert_int_eq(read.troubles[TPU_TROUBLE_SLURM].code, TPU_OK);
	ck_assert(tpu_heartbeat_is_fresh(&read, NOON + TPU_HEARTBEAT_INTERVAL_S));
	ck_assert(!tpu_heartbeat_is_fresh(&read, NOON + 600));
	ck_assert(chdir(directory) == 0 && unlink("heartbeat.json") == 0 && rmdir(directory) == 0);
}

TEST_SUITE("health", a_host_that_booted_before_its_fault_showed_is_taken_over,
	   a_host_returns_only_when_its_slurmd_has_answered, reasons_name_their_outage,
	   probation_grows_to_its_limit_and_is_forgotten, a_relapse_starts_a_longer_probation,
	   a_resume_that_slurmctld_forgot_is_no_new_fault,
	   a_mended_host_waits_for_the_form_that_its_fault_may_have_spoilt,
	   one_outage_with_several_faces_counts_once, maintenance_and_spot_are_no_fault,
	   maintenance_drains_only_when_near, a_blamed_form_always_serves_probation,
	   a_clock_set_back_does_not_prolong_probation,
	   others_drains_are_neither_resumed_nor_renamed,
	   a_host_that_slurm_timed_out_is_taken_over_only_if_broken,
	   a_dead_host_is_set_down_once_recovery_has_had_its_chance,
	   unknown_invalid_and_powered_down_hosts_are_left_alone, past_faults_are_stored_by_name,
	   a_damaged_fault_history_is_refused, running_cubes_come_first_and_none_starves,
	   each_kind_of_cube_has_its_pace, the_heartbeat_is_read_as_written)
