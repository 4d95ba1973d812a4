/* The parts of lib/fabric that need no server. The back ends have the conformance suite. */
#include "lib/base/clock.h"
#include "lib/fabric/fabric.h"
#include "lib/fabric/reply.h"
#include "tests/unit/cluster.h"

static enum tpu_status parse(long code, const char *body, struct tpu_error *err)
{
	struct json_object *reply = NULL;
	enum tpu_status status = tpu_reply_parse(code, body, strlen(body), "s3cret", &reply, err);

	json_object_put(reply);
	return status;
}

START_TEST(a_reply_says_whether_to_try_again)
{
	static const struct {
		long code;
		const char *body;
		enum tpu_status status;
	} cases[] = {
		{ 200, "{}", TPU_OK },
		{ 200, "{\"cut\":", TPU_IO },
		{ 400, "{}", TPU_BAD_INPUT },
		{ 400, "{\"error\":{\"errors\":[{\"reason\":\"resourceNotReady\"}]}}",
		  TPU_NOT_NOW },
		{ 403, "{\"error\":{\"errors\":[{\"reason\":\"userRateLimitExceeded\"}]}}",
		  TPU_NOT_NOW },
		{ 403, "{\"error\":{\"errors\":[{\"reason\":\"forbidden\"}]}}", TPU_IO },
		{ 404, "{}", TPU_NOT_FOUND },
		{ 409, "{}", TPU_CONFLICT },
		{ 429, "slow down", TPU_NOT_NOW },
		{ 503, "<html>", TPU_IO },
	};

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		struct tpu_error err;

		ck_assert_msg(parse(cases[i].code, cases[i].body, &err) == cases[i].status,
			      "%ld %s", cases[i].code, cases[i].body);
	}
}
END_TEST

START_TEST(an_error_quotes_the_server_but_never_the_token)
{
	struct tpu_error err;

	parse(400, "{\"error\":{\"message\":\"no such shape\"}}", &err);
	ck_assert_str_eq(err.text, "HTTP 400: no such shape");
	parse(400, "{\"message\":\"as Kubernetes says it\"}", &err);
	ck_assert_str_eq(err.text, "HTTP 400: as Kubernetes says it");
	parse(401, "{\"error\":{\"message\":\"bad token s3cret\"}}", &err);
	ck_assert_ptr_null(strstr(err.text, "s3cret"));
}
END_TEST

START_TEST(a_fabric_that_does_not_answer_accuses_nobody)
{
	struct cluster cluster = cluster_of_cubes(1);
	struct tpu_fabric *fabric;
	struct tpu_slice slice = { "ts1-a", cluster.config->inventory.pods,
				   query_of("tpu7x", "2x2x1").shape, &(uint32_t){ 0 }, 1 };
	int64_t deadline_ms = tpu_now_ms() + 200;
	enum tpu_slice_state state = TPU_SLICE_FAILED;
	struct tpu_survey survey = { 0 };
	struct tpu_error err;

	tpu_fabric_create(cluster.config, "/nonexistent", &fabric);
	ck_assert_int_ne(tpu_fabric_probe(fabric, &slice, deadline_ms, &state, &err), TPU_OK);
	ck_assert_int_eq(state, TPU_SLICE_UNKNOWN);
	ck_assert_int_ne(tpu_fabric_survey(fabric, &(uint32_t){ 0 }, 1, deadline_ms, &survey, &err),
			 TPU_OK);
	ck_assert(!survey.cubes[0].answered && survey.cubes[0].hosts[0] == TPU_HOST_UNKNOWN);
	tpu_survey_clear(&survey);
	tpu_fabric_destroy(fabric);
	cluster_destroy(cluster);
}
END_TEST

TEST_SUITE("fabric", a_reply_says_whether_to_try_again,
	   an_error_quotes_the_server_but_never_the_token,
	   a_fabric_that_does_not_answer_accuses_nobody)
