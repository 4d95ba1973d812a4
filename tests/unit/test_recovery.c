#include "lib/model/record/patch.h"
#include "lib/policy/placement/grant.h"
#include "lib/policy/recovery/sizes.h"
#include "lib/policy/recovery/story.h"
#include "tests/unit/suite.h"

#define NOW 1000
#define DEADLINE (NOW + 60)
#define NEVER TPU_FOREVER

static const char recovering_v1[] =
	"{\"tpuslice\":{\"v\":1,\"request\":\"tpu-topology=8x8x8 tpu-type=tpu7x tpu-slices=1\","
	"\"host_chips\":4,\"history\":["
	"{\"topology\":\"8x8x8\",\"slices\":1,\"cubes\":\"c[0-7]\",\"start\":100,\"ready\":110,"
	"\"end\":500,\"cause\":\"hardware\",\"detail\":\"chip error on tpu0003\"},"
	"{\"restart\":1,\"topology\":\"8x8x8\",\"slices\":1,\"cubes\":\"c[1-8]\",\"start\":502,"
	"\"end\":505,\"cause\":\"forming\"},"
	"{\"restart\":2,\"topology\":\"4x8x8\",\"slices\":1,\"cubes\":\"c[1-4]\",\"start\":507,"
	"\"ready\":509}],\"recovery\":{\"phase\":\"doomed\",\"due\":600,\"in_a_row\":2,"
	"\"priority\":7,\"priority_fixed\":true,\"dead_hosts\":\"tpu0017\"}}}";

static struct tpu_request request_of(const char *text)
{
	struct tpu_request request = {
		.generation = tpu_generation_find("tpu7x"),
		.min_slices = 1,
		.max_slices = 1,
	};
	bool found;

	ck_assert_int_eq(tpu_request_parse(&request, text, &found, NULL), TPU_OK);
	return request;
}

static struct tpu_shape shape_of(const char *text)
{
	struct tpu_shape shape;

	ck_assert_int_eq(tpu_shape_parse(text, &shape, NULL), TPU_OK);
	return shape;
}

static struct tpu_sizes sizes_of(const char *options, const char *site_default)
{
	struct tpu_request request = request_of(options);
	struct tpu_fallback fallback;

	ck_assert_int_eq(tpu_fallback_parse(site_default, &fallback, NULL), TPU_OK);
	return tpu_sizes_of(&request, &fallback, TPU_HOST_CHIPS);
}

START_TEST(the_sizes_descends_from_the_request)
{
	const char *cases[][3] = {
		{ "tpu-topology=8x8x8", "auto", "8x8x8 4x8x8 4x4x8 " },
		{ "tpu-topology=4x4x12", "auto", "4x4x12 4x4x4 2x4x4 " },
		{ "tpu-topology=2x2x2", "auto", "2x2x2 2x2x1 " },
		{ "tpu-topology=2x2x1", "auto", "2x2x1 " },
		{ "tpu-topology=8x8x8 tpu-fallback=none", "auto", "8x8x8 " },
		{ "tpu-topology=8x8x8 tpu-fallback=4x4x4,4x8x8", "none", "8x8x8 4x8x8 4x4x4 " },
		{ "tpu-topology=4x4x8", "8x8x8,4x4x8,4x4,4x4x4", "4x4x8 4x4x4 " },
	};

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		struct tpu_sizes sizes = sizes_of(cases[i][0], cases[i][1]);
		struct tpu_text targets = { 0 };

		for (uint32_t size = 0; size < sizes.n_targets; size++)
			tpu_text_printf(&targets, "%s ",
					tpu_shape_name(sizes.targets[size].shape).text);
		ck_assert_str_eq(tpu_text_peek(&targets), cases[i][2]);
		tpu_text_clear(&targets);
	}
}
END_TEST

static time_t start_by_size(struct tpu_target target, void *starts)
{
	uint32_t chips = tpu_shape_chips(target.shape);

	return ((const time_t *)starts)[(chips < 512) + (chips < 256)];
}

START_TEST(the_choice_of_size_follows_what_can_be_had)
{
	struct {
		const char *last;
		time_t starts[3];
		const char *chosen;
	} cases[] = {
		{ "8x8x8", { NOW, NOW, NOW }, "8x8x8" },
		{ "8x8x8", { DEADLINE, NOW, NOW }, "8x8x8" },
		{ "8x8x8", { DEADLINE + 1, NOW, NOW }, "4x8x8" },
		{ "8x8x8", { NEVER, NOW + 1, NOW }, "4x4x8" },
		{ "8x8x8", { NEVER, NOW + 500, NOW + 500 }, "4x8x8" },
		{ "4x8x8", { NOW, NOW, NOW }, "8x8x8" },
		{ "4x8x8", { NOW + 1, NOW, NOW }, "4x8x8" },
		{ "4x8x8", { NEVER, NEVER, NEVER }, "4x8x8" },
	};
	struct tpu_sizes sizes = sizes_of("tpu-topology=8x8x8", "auto");

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		struct tpu_size_query query = { shape_of(cases[i].last), NOW, DEADLINE,
						start_by_size, cases[i].starts };
		struct tpu_name chosen = tpu_shape_name(tpu_sizes_choose(&sizes, &query).shape);

		ck_assert_msg(strcmp(chosen.text, cases[i].chosen) == 0, "case %zu: %s", i,
			      chosen.text);
	}
}
END_TEST

START_TEST(a_job_regrows_only_to_more_chips)
{
	struct tpu_request request = request_of("tpu-topology=4x4x8 tpu-slices=1-4");
	struct tpu_target target;

	ck_assert(!tpu_regrow_target(&request, request.topology, 4, &target));
	ck_assert(tpu_regrow_target(&request, request.topology, 2, &target));
	ck_assert_uint_eq(target.min_slices, 4);
	ck_assert(tpu_regrow_target(&request, shape_of("4x4x4"), 4, &target));
	ck_assert(tpu_shape_equal(target.shape, request.topology));
	ck_assert_uint_eq(target.min_slices, 3);
}
END_TEST

START_TEST(only_faults_in_a_row_without_progress_hold_a_job)
{
	struct tpu_config config = { .max_recoveries = 2, .progress_time_s = 600 };
	struct tpu_attempt brief = { .ready = 1, .end = 600, .cause = TPU_CAUSE_HARDWARE };
	struct tpu_attempt long_run = { .ready = 1, .end = 601, .cause = TPU_CAUSE_HARDWARE };
	struct tpu_attempt warned = { .ready = 1, .end = 2, .cause = TPU_CAUSE_SPOT };
	struct tpu_attempt unformed = { .end = 9000, .cause = TPU_CAUSE_FORMING };

	ck_assert(!tpu_recovery_judge(&config, &brief, 1).hold);
	ck_assert(tpu_recovery_judge(&config, &brief, 2).hold);
	ck_assert_uint_eq(tpu_recovery_judge(&config, &brief, 1).delay_s, 0);
	ck_assert_uint_eq(tpu_recovery_judge(&config, &long_run, 2).n_in_a_row, 1);
	ck_assert_uint_eq(tpu_recovery_judge(&config, &warned, 2).n_in_a_row, 2);
	ck_assert(tpu_recovery_judge(&config, &unformed, 2).hold);
	ck_assert_uint_eq(tpu_recovery_judge(&config, &unformed, 3).delay_s, 8);
	ck_assert_uint_eq(tpu_recovery_judge(&config, &unformed, 999).delay_s, 64);
}
END_TEST

START_TEST(history_version_1_is_read_written_and_told)
{
	struct tpu_job_record record;
	char *written;

	ck_assert_int_eq(tpu_job_record_read(recovering_v1, &record, NULL), TPU_OK);
	written = tpu_job_record_write(NULL, &record);
	assert_contains(written, strstr(recovering_v1, "\"history\""));
	ck_assert_int_eq(record.recovery.phase, TPU_PHASE_ENDING);
	ck_assert_str_eq(
		tpu_restart_reason(&record).text,
		"chip error on tpu0003; now 4x8x8 instead of 8x8x8 on c[1-4], before on c[0-7]");
	ck_assert_int_eq(tpu_history_lost_s(&record.history, 0, NOW), 5);
	ck_assert_int_eq(tpu_history_lost_s(&record.history, 1, NOW), 4);
	ck_assert_int_eq(tpu_history_lost_s(&record.history, 2, NOW), 0);
	record.history.count = 1;
	ck_assert_int_eq(tpu_history_lost_s(&record.history, 0, NOW), 500);
	ck_assert_str_eq(tpu_restart_reason(&record).text, "");
	tpu_job_record_clear(&record);
	free(written);
}
END_TEST

START_TEST(the_history_keeps_the_latest_attempts)
{
	struct tpu_history history = { 0 };

	for (uint32_t i = 0; i < 100; i++)
		tpu_history_add(&history)->restart_count = i;
	ck_assert_uint_eq(tpu_history_back(&history, 0)->restart_count, 99);
	ck_assert_uint_eq(history.attempts[0].restart_count, 100 - TPU_MAX_ATTEMPTS);
	ck_assert_ptr_null(tpu_history_back(&history, TPU_MAX_ATTEMPTS));
	free(history.attempts);
}
END_TEST

START_TEST(patch_version_1_is_read_and_written)
{
	const char *text = "tpuslice-patch:{\"v\":1,\"restart\":3,\"event\":\"hardware\","
			   "\"post_mortem\":true,\"detail\":\"why\",\"dead_hosts\":\"tpu0001\"}";
	struct tpu_patch patch;
	char *written;

	ck_assert_int_eq(tpu_patch_read(text, &patch, NULL), TPU_OK);
	ck_assert(patch.restart_count == 3 && patch.cause == TPU_CAUSE_HARDWARE);
	written = tpu_patch_write(&patch);
	ck_assert_str_eq(written, text);
	free(written);
}
END_TEST

START_TEST(a_bad_patch_is_refused)
{
	const char *refused[] = {
		"tpuslice-patch:",
		"tpuslice-patch:[]",
		"tpuslice-patch:{\"v\":1}",
		"tpuslice-patch:{\"v\":2,\"event\":\"formed\"}",
		"tpuslice-patch:{\"v\":1,\"event\":\"completed\"}",
		"tpuslice-patch:{\"v\":1,\"event\":\"formed\",\"restart\":-1}",
	};
	struct tpu_patch patch;

	for (size_t i = 0; i < TPU_COUNT(refused); i++)
		ck_assert_msg(tpu_patch_read(refused[i], &patch, NULL) == TPU_BAD_INPUT, "%s",
			      refused[i]);
	ck_assert_int_eq(tpu_patch_read("an admin's note", &patch, NULL), TPU_NOT_FOUND);
}
END_TEST

START_TEST(spare_cubes_are_for_a_fault_and_not_for_regrowing)
{
	struct tpu_job_record record = { .recovery.phase = TPU_PHASE_WAITING };
	struct tpu_attempt *attempt = tpu_history_add(&record.history);

	attempt->cause = TPU_CAUSE_HARDWARE;
	ck_assert(tpu_query_of_record(&record, TPU_HEALTH_UNSET).may_use_spares);
	attempt->cause = TPU_CAUSE_REGROW;
	ck_assert(!tpu_query_of_record(&record, TPU_HEALTH_UNSET).may_use_spares);
	tpu_job_record_clear(&record);
}
END_TEST

TEST_SUITE("recovery", the_sizes_descends_from_the_request,
	   the_choice_of_size_follows_what_can_be_had, a_job_regrows_only_to_more_chips,
	   only_faults_in_a_row_without_progress_hold_a_job,
	   history_version_1_is_read_written_and_told, the_history_keeps_the_latest_attempts,
	   patch_version_1_is_read_and_written, a_bad_patch_is_refused,
	   spare_cubes_are_for_a_fault_and_not_for_regrowing)
