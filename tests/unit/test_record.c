#include "lib/model/record/job.h"
#include "lib/model/record/node.h"
#include "tests/unit/suite.h"

#define DEGRADED "\"tpuslice\":{\"v\":1,\"degraded\":true}"
#define REQUEST "\"request\":\"tpu-topology=4x4x8 tpu-type=tpu7x tpu-slices=1-2\",\"host_chips\":4"
#define JOB(members) "{\"tpuslice\":{\"v\":1," members "}}"
#define SLICE "{\"name\":\"n\",\"pod\":\"p0\",\"cubes\":\"c1\",\"hosts\":\"tpu[0016-0031]\"}"

static const char granted_v1[] =
	JOB(REQUEST ",\"target\":{\"topology\":\"4x4x4\",\"min_slices\":1,\"max_slices\":1},"
		    "\"grant\":{\"restart\":2,\"topology\":\"4x4x4\",\"slices\":[" SLICE "]}");

START_TEST(the_sites_text_is_kept_byte_for_byte)
{
	const char *cases[][2] = {
		{ "", "{" DEGRADED "}" },
		{ "rack 7", "rack 7 {" DEGRADED "}" },
		{ "{ \"a\": 1.50 }\n", "{ \"a\": 1.50 ," DEGRADED "}\n" },
		{ "[1]", "[1] {" DEGRADED "}" },
		{ "{\"cut\":", "{\"cut\": {" DEGRADED "}" },
		{ "{\"on\":{\"tpuslice\":{}}}", "{\"on\":{\"tpuslice\":{}}," DEGRADED "}" },
	};
	const struct tpu_node_record degraded = { .degraded = true };
	const struct tpu_node_record empty = { 0 };

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		char *once = tpu_node_record_write(cases[i][0], &degraded);
		char *twice = tpu_node_record_write(once, &degraded);
		char *removed = tpu_node_record_write(twice, &empty);

		ck_assert_str_eq(once, cases[i][1]);
		ck_assert_str_eq(twice, once);
		ck_assert(tpu_node_record_read(twice).degraded);
		ck_assert_str_eq(removed, cases[i][0]);
		free(once);
		free(twice);
		free(removed);
	}
}
END_TEST

START_TEST(a_record_survives_the_sites_later_edits)
{
	const char *edited[] = {
		"{" DEGRADED "},note",
		"{\"tpuslice\": {\"degraded\": true, \"v\": 1, \"later\": []}, \"z\": 2}",
	};

	for (size_t i = 0; i < TPU_COUNT(edited); i++)
		ck_assert_msg(tpu_node_record_read(edited[i]).degraded, "%s", edited[i]);
}
END_TEST

START_TEST(every_planted_record_is_removed)
{
	char *written = tpu_job_record_write("a {" DEGRADED "} {" DEGRADED ",\"b\":1}", NULL);

	ck_assert_str_eq(written, "a {\"b\":1}");
	free(written);
}
END_TEST

START_TEST(node_record_version_1_is_read)
{
	struct tpu_node_record record = tpu_node_record_read(
		"{\"tpuslice\":{\"v\":1,\"foreign\":true,\"end_time\":1800000000}}");

	ck_assert(record.foreign && !record.degraded);
	ck_assert_int_eq(record.end_time, 1800000000);
	ck_assert(!tpu_node_record_read("{\"tpuslice\":{\"v\":2,\"foreign\":true}}").foreign);
	ck_assert(!tpu_node_record_read(NULL).foreign);
}
END_TEST

START_TEST(job_record_version_1_is_read_and_written)
{
	struct tpu_job_record record;
	char *written;

	ck_assert_int_eq(tpu_job_record_read(granted_v1, &record, NULL), TPU_OK);
	written = tpu_job_record_write(NULL, &record);
	tpu_job_record_clear(&record);
	ck_assert(tpu_job_record_present(written));
	ck_assert_int_eq(tpu_job_record_read(written, &record, NULL), TPU_OK);
	assert_contains(written, strstr(granted_v1, "\"host_chips\""));
	ck_assert_str_eq(record.request.generation->name, "tpu7x");
	ck_assert_uint_eq(record.request.max_slices, 2);
	ck_assert_uint_eq(tpu_shape_chips(record.target.shape), 64);
	ck_assert_uint_eq(record.grant.restart_count, 2);
	ck_assert_str_eq(record.grant.slices[0].hosts, "tpu[0016-0031]");
	tpu_job_record_clear(&record);
	free(written);
}
END_TEST

START_TEST(the_target_defaults_to_the_request)
{
	struct tpu_job_record record;

	ck_assert_int_eq(tpu_job_record_read(JOB(REQUEST), &record, NULL), TPU_OK);
	ck_assert_uint_eq(tpu_shape_chips(record.target.shape), 128);
	ck_assert_uint_eq(record.target.max_slices, 2);
	ck_assert_uint_eq(record.grant.n_slices, 0);
	tpu_job_record_clear(&record);
}
END_TEST

START_TEST(a_bad_job_record_is_refused_with_its_cause)
{
	const char *cases[][2] = {
		{ "{\"tpuslice\":{\"v\":2}}", "version 2" },
		{ "{\"tpuslice\":{\"v\":1,\"requ", "not valid JSON" },
		{ JOB("\"request\":\"tpu-topology=4x4x4\""), "\"request\"" },
		{ JOB(REQUEST ",\"target\":{\"topology\":\"4x4x4\"}"), "\"min_slices\"" },
		{ JOB(REQUEST ",\"grant\":{\"topology\":\"4x\"}"), "\"topology\"" },
		{ JOB(REQUEST ",\"grant\":{\"restart\":\"1\"}"), "\"restart\"" },
		{ JOB(REQUEST ",\"grant\":{\"topology\":\"4x4x4\",\"slices\":[" SLICE ",7]}"),
		  "\"name\"" },
	};
	struct tpu_job_record record;
	struct tpu_error err;

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		ck_assert_int_eq(tpu_job_record_read(cases[i][0], &record, &err), TPU_BAD_INPUT);
		assert_contains(err.text, cases[i][1]);
	}
	ck_assert_int_eq(tpu_job_record_read("the site's", &record, &err), TPU_NOT_FOUND);
	ck_assert_int_eq(tpu_job_record_read(NULL, &record, &err), TPU_NOT_FOUND);
}
END_TEST

START_TEST(owner_tag_version_1_is_stable)
{
	struct tpu_owner owner;

	ck_assert_str_eq(tpu_owner_format("Lab_7", (struct tpu_owner){ 12, 1, 0 }).text,
			 "ts1-lab7-b6b99f05-j12-r1-s0");
	ck_assert(tpu_owner_parse("Lab_7", "ts1-lab7-b6b99f05-j12-r1-s3", &owner));
	ck_assert(owner.job_id == 12 && owner.restart_count == 1 && owner.slice_index == 3);
}
END_TEST

START_TEST(the_longest_owner_tag_is_whole)
{
	const char *cluster = "a-cluster-with-a-very-long-name";
	struct tpu_owner owner = { UINT32_MAX, UINT16_MAX, TPU_MAX_SLICES - 1 };
	struct tpu_owner_tag tag = tpu_owner_format(cluster, owner);

	assert_contains(tag.text, "-j4294967295-r65535-s255");
	ck_assert(tpu_owner_parse(cluster, tag.text, &owner));
}
END_TEST

START_TEST(lookalike_owner_tags_are_foreign)
{
	const char *foreign[] = {
		"",
		"by-hand",
		"ts1-lab7-b6b99f05",
		"ts2-lab7-b6b99f05-j12-r1-s0",
		"ts1-lab7-b6b99f05-j012-r1-s0",
		"ts1-lab7-b6b99f05-j12-r1-s0-copy",
		"ts1-lab7-b6b99f05-j4294967308-r1-s0",
	};
	struct tpu_owner owner;

	for (size_t i = 0; i < TPU_COUNT(foreign); i++)
		ck_assert_msg(!tpu_owner_parse("Lab_7", foreign[i], &owner), "%s", foreign[i]);
	ck_assert(!tpu_owner_parse("lab-7", "ts1-lab7-b6b99f05-j12-r1-s0", &owner));
}
END_TEST

START_TEST(slashes_after_a_record_are_the_sites_text)
{
	char *extra = tpu_node_record_write("\"tpuslice\":{\"v\":1}//rack",
					    &(struct tpu_node_record){ 0 });

	ck_assert_str_eq(extra, "//rack");
	free(extra);
}

TEST_SUITE("record", slashes_after_a_record_are_the_sites_text,
	   the_sites_text_is_kept_byte_for_byte, a_record_survives_the_sites_later_edits,
	   every_planted_record_is_removed, node_record_version_1_is_read,
	   job_record_version_1_is_read_and_written, the_target_defaults_to_the_request,
	   a_bad_job_record_is_refused_with_its_cause, owner_tag_version_1_is_stable,
	   the_longest_owner_tag_is_whole, lookalike_owner_tags_are_foreign)
