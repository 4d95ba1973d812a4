#include "tests/unit/suite.h"

#include <sys/wait.h>

#include "lib/model/record/tether.h"
#include "tools/tpuslice/elastic/pathways.h"
#include "tools/tpuslice/elastic/roster.h"

#define MINUTE_MS INT64_C(60000)

static struct tpu_roster roster;
static struct tpu_error err;

static void begin(uint32_t min_slices, uint32_t max_slices)
{
	roster = (struct tpu_roster){ .limits = { min_slices, max_slices, .rejoin_timeout_s = 60,
						  .max_restarts = 2 } };
}

static bool see(uint32_t id, enum tpu_member_state state, uint32_t restart_count, int64_t now_ms)
{
	return tpu_roster_see(&roster, id,
			      &(struct tpu_sighting){ state, restart_count, "why\x1b" }, now_ms);
}

START_TEST(the_epoch_counts_joins_and_leaves_only)
{
	begin(1, 2);
	ck_assert(!see(0, TPU_MEMBER_PENDING, 0, 0) && !see(0, TPU_MEMBER_FORMING, 0, 0));
	ck_assert_uint_eq(roster.epoch, 0);
	ck_assert(see(0, TPU_MEMBER_RUNNING, 0, 0) && !see(0, TPU_MEMBER_RUNNING, 0, 1));
	ck_assert_uint_eq(roster.epoch, 1);
	ck_assert_msg(see(0, TPU_MEMBER_RUNNING, 1, 2), "a restart between two looks is a join");
	ck_assert(!see(0, TPU_MEMBER_LEAVING, 1, 3) && !see(0, TPU_MEMBER_PENDING, 2, 4));
	ck_assert_uint_eq(roster.epoch, 3);
	ck_assert_uint_eq(roster.members[0].n_joins, 2);
	ck_assert_uint_eq(roster.members[0].n_failures, 0);
}
END_TEST

START_TEST(failures_back_off_until_progress_or_the_limit)
{
	begin(1, 1);
	see(0, TPU_MEMBER_LOST, 0, 0);
	ck_assert_int_eq(roster.members[0].due_ms, 1000);
	see(0, TPU_MEMBER_LOST, 0, 0);
	ck_assert_int_eq(roster.members[0].due_ms, 2000);
	see(0, TPU_MEMBER_RUNNING, 0, 0);
	see(0, TPU_MEMBER_LOST, 0, 10 * MINUTE_MS);
	ck_assert_int_eq(roster.members[0].due_ms, 10 * MINUTE_MS + 1000);
	see(0, TPU_MEMBER_LOST, 0, 0);
	ck_assert_int_eq(tpu_roster_judge(&roster, 0, &err), TPU_OK);
	see(0, TPU_MEMBER_LOST, 0, 0);
	ck_assert_int_eq(roster.members[0].state, TPU_MEMBER_GIVEN_UP);
	ck_assert_int_eq(tpu_roster_judge(&roster, 0, &err), TPU_NEVER_FITS);
}
END_TEST

START_TEST(each_spell_below_the_minimum_is_timed_by_itself)
{
	begin(2, 3);
	see(0, TPU_MEMBER_FINISHED, 0, 0);
	ck_assert_int_eq(tpu_roster_judge(&roster, 99 * MINUTE_MS, &err), TPU_OK);
	ck_assert_int_eq(roster.phase, TPU_ROSTER_STARTING);
	for (int64_t now_ms = 100 * MINUTE_MS; now_ms <= 101 * MINUTE_MS; now_ms += MINUTE_MS) {
		see(1, TPU_MEMBER_RUNNING, 0, now_ms);
		ck_assert_int_eq(tpu_roster_judge(&roster, now_ms, &err), TPU_OK);
		ck_assert_int_eq(roster.phase, TPU_ROSTER_RUNNING);
		see(1, TPU_MEMBER_LEAVING, 0, now_ms);
		ck_assert_int_eq(tpu_roster_judge(&roster, now_ms, &err), TPU_OK);
		ck_assert_int_eq(tpu_roster_judge(&roster, now_ms + MINUTE_MS - 1, &err), TPU_OK);
		ck_assert_int_eq(roster.phase, TPU_ROSTER_WAITING);
	}
	ck_assert_int_eq(tpu_roster_judge(&roster, 102 * MINUTE_MS, &err), TPU_TIMEOUT);
	assert_contains(err.text, "only 1 of the 2 slices needed ran after 60 s");
}
END_TEST

START_TEST(the_membership_lists_hosts_in_worker_order)
{
	struct json_object *document = json_object_new_object();

	begin(1, 2);
	see(0, TPU_MEMBER_PENDING, 0, 0);
	see(1, TPU_MEMBER_RUNNING, 0, 0);
	roster.members[1].hosts = strdup("b[1-2],a1");
	tpu_roster_write(&roster, document);
	assert_contains(tpu_json_text(document), "\"running\":[1]");
	assert_contains(tpu_json_text(document), "\"hosts\":[\"b1\",\"b2\",\"a1\"]");
	assert_contains(tpu_json_text(document), "\"reason\":\"why?\"");
	json_object_put(document);
	tpu_roster_clear(&roster);
}
END_TEST

START_TEST(a_tether_is_read_strictly)
{
	static const char *const others[] = {
		NULL,
		"",
		"tpuslice-head=v1:",
		"tpuslice-head=v1:1:2",
		"tpuslice-head=v1:1:2:3:",
		"tpuslice-head=v1:1:-2:3",
		"tpuslice-head=v1:4294967296:2:3",
		"tpuslice-head=v2:1:2:3",
		"tpuslice-head=v2:1:2:3:",
		"tpuslice-head=v3:1:2:3:slice",
		"see tpuslice-head=v1:1:2:3",
	};
	struct tpu_tether largest = { UINT32_MAX, UINT32_MAX - 1, UINT32_MAX - 2 };
	struct tpu_tether read;

	ck_assert(tpu_tether_parse(tpu_tether_format(largest).text, &read));
	ck_assert_mem_eq(&read, &largest, sizeof(read));
	ck_assert_str_eq(tpu_tether_word(tpu_tether_format(largest).text, largest), "");
	ck_assert_str_eq(tpu_tether_word("tpuslice-head=v2:1:2:3:refused: a:b",
					 (struct tpu_tether){ 1, 2, 3 }),
			 "refused: a:b");
	ck_assert(!tpu_tether_word("tpuslice-head=v2:1:2:3:slice", (struct tpu_tether){ 1, 2, 4 }));
	for (size_t i = 0; i < TPU_COUNT(others); i++)
		ck_assert_msg(!tpu_tether_parse(others[i], &read), "case %zu", i);
}
END_TEST

START_TEST(pathways_names_each_kind_of_instance)
{
	static const struct {
		const char *generation;
		const char *shape;
		uint32_t chips_per_host;
		const char *type;
	} cases[] = {
		{ "v4", "2x2x1", 4, "tpuv4:2x2x1" },    { "v5p", "4x4x4", 4, "tpuv5:4x4x4" },
		{ "tpu7x", "8x8x8", 4, "tpu7x:8x8x8" }, { "v5e", "16x16", 4, "tpuv5e:16x16" },
		{ "v6e", "2x4", 4, "tpuv6e:2x4" },      { "v6e", "2x4", 8, "tpuv6e1t:2x4" },
		{ "tpu9", "2x2x2", 4, "tpu9:2x2x2" },
	};
	struct tpu_pathways pathways = { 0 };
	struct tpu_name type;

	tpu_generation_define("tpu9", tpu_generation_find("v5p"));
	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		pathways.generation = tpu_generation_find(cases[i].generation);
		pathways.chips_per_host = cases[i].chips_per_host;
		ck_assert(!tpu_shape_parse(cases[i].shape, &pathways.shape, &err));
		ck_assert(!tpu_pathways_instance_type(&pathways, &type, &err));
		ck_assert_str_eq(type.text, cases[i].type);
	}
	pathways.generation = tpu_generation_find("v3");
	ck_assert_int_eq(tpu_pathways_instance_type(&pathways, &type, &err), TPU_NEVER_FITS);
}
END_TEST

START_TEST(pathways_quotes_values_and_renames_flags)
{
	struct tpu_pathways pathways = {
		.launcher = "run docker://%i",
		.flag_names = "resource_manager_address=,server_port=port,num_elastic_slices=n",
		.proxy_image = "an image",
		.scratch = "gs://it's",
		.ports[TPU_PATHWAYS_PROXY] = 7,
		.max_slices = 2,
		.head = "cpu0",
	};
	char *script = tpu_pathways_proxy(&pathways);

	ck_assert_str_eq(script, "export PATHWAYS_HEAD='cpu0'\nexec run docker://'an image' "
				 "'--port=7' '--gcs_scratch_location=gs://it'\\''s' '--n=2'");
	free(script);
}
END_TEST

/* The worker's runs are "STATUS:SECONDS ...", on a clock of their own. 99 means they ran out. */
static int play_worker(const char *runs)
{
	struct tpu_pathways pathways = {
		.launcher = "run %i", .server_image = "s", .scratch = "gs://s", .head = "cpu0"
	};
	char *worker = tpu_pathways_worker(&pathways);
	char *script = tpu_format("exec 2>/dev/null; now=0 runs='%s '\n"
				  "sleep() { :; }; date() { echo $now; }\n"
				  "run() { [ -n \"$runs\" ] || exit 99\n"
				  "this=${runs%%%% *} runs=${runs#* }\n"
				  "now=$((now + ${this#*:})); return ${this%%:*}; }\n%s",
				  runs, worker);
	int status = system(script); /* NOLINT(cert-env33-c) */

	free(script);
	free(worker);
	return WEXITSTATUS(status);
}

START_TEST(a_pathways_worker_starts_again_unless_it_never_gets_going)
{
	ck_assert_int_eq(play_worker("0:1 0:1 0:1 0:1 0:1 0:1"), 99);
	ck_assert_int_eq(play_worker("1:30 1:30 1:30 1:30 1:30 1:30"), 99);
	ck_assert_int_eq(play_worker("1:1 1:1 1:1 1:1 0:1 1:1 1:1 1:1 1:1 1:30 1:1"), 99);
	ck_assert_int_eq(play_worker("1:500 1:29 1:1 1:1 1:1 7:1"), 7);
}
END_TEST

TEST_SUITE("elastic", the_epoch_counts_joins_and_leaves_only,
	   failures_back_off_until_progress_or_the_limit,
	   each_spell_below_the_minimum_is_timed_by_itself,
	   the_membership_lists_hosts_in_worker_order, a_tether_is_read_strictly,
	   pathways_names_each_kind_of_instance, pathways_quotes_values_and_renames_flags,
	   a_pathways_worker_starts_again_unless_it_never_gets_going)
