#include "lib/base/random.h"
#include "lib/model/request/request.h"
#include "tests/unit/suite.h"

static struct tpu_error err;

/* The text form of what text asks for, or NULL if it is refused. The caller frees it. */
static char *normalized(const char *text, struct tpu_shape *shape)
{
	struct tpu_request request = { 0 };
	struct tpu_text form = { 0 };
	bool found;

	if (tpu_request_parse(&request, text, &found, &err) ||
	    tpu_request_shape(&request, shape, &err))
		return NULL;
	tpu_request_format(&request, &form);
	ck_assert(found || !form.length);
	return tpu_text_take(&form);
}

START_TEST(requests_are_read_and_written)
{
	static const struct {
		const char *text, *form, *shape;
	} cases[] = {
		{ "--tpu-topology=4X8×16", "tpu-topology=4x8x16", "4x8x16" },
		{ "tpu-type=V5P-1024", "tpu-type=v5p-1024", "8x8x8" },
		{ "tpu-type=v5litepod-16", "tpu-type=v5e-16", "4x4" },
		{ "tpu-type=tpu7x-4x4x32", "tpu-type=tpu7x-4x4x32", "4x4x32" },
		{ "tpu-type=v5p-8 tpu-type=v4", "tpu-type=v4", "none" },
		{ "tpu-type=v5p-1024 tpu-topology=4x8x16", "tpu-topology=4x8x16 tpu-type=v5p-1024",
		  "4x8x16" },
		{ "tpu-framework=torch-xla tpu-health=degraded tpu-regrow tpu-slices=2-4",
		  "tpu-slices=2-4 tpu-regrow tpu-health=degraded tpu-framework=torch-xla", "none" },
		{ "tpu-fallback=4x4x4,2x2x1 tpu-slices=3-3 tpu-regrow=no",
		  "tpu-slices=3 tpu-fallback=4x4x4,2x2x1", "none" },
		{ "my tpu-topologi run\tframework=jax cpu-type=x tpu-name=a", "", "none" },
	};

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		struct tpu_shape shape;
		char *form = normalized(cases[i].text, &shape);
		struct tpu_name name;

		ck_assert_msg(form, "%s", err.text);
		name = tpu_shape_name(shape);
		ck_assert_str_eq(form, cases[i].form);
		ck_assert_str_eq(name.text, cases[i].shape);
		free(form);
	}
}
END_TEST

START_TEST(refusals_name_the_mend)
{
	static const char *const cases[][2] = {
		{ "tpu-topology=8x4x4", "did you mean 4x4x8" },
		{ "tpu-topology=v5p-128", "give it to --tpu-type" },
		{ "tpu-topology", "needs a value" },
		{ "tpu_topology=4x4", "did you mean tpu-topology" },
		{ "tpu-type=v9", "choose from tpu7x, v6e, v5p, v5e, v4, v3, v2" },
		{ "tpu-type=v5p-100", "did you mean v5p-128 (4x4x4)" },
		{ "tpu-type=v5p-9", "did you mean v5p-8" },
		{ "tpu-type=v6e-99999999999999999999999", "did you mean v6e-256" },
		{ "tpu-type=v6e-4x4x4", "did you mean 8x8" },
		{ "tpu-type=v5p tpu-topology=8x8", "did you mean 4x4x4" },
		{ "tpu-type=v5p-128 tpu-topology=8x8x8", "write --tpu-type=v5p-1024" },
		{ "tpu-type=v5p-4x8x16 tpu-topology=8x8x8", "write --tpu-type=v5p," },
		{ "tpu-slices=0", "from 1 to 256" },
		{ "tpu-slices=2-", "from 1 to 256" },
		{ "tpu-slices=4-2", "did you mean 2-4" },
		{ "tpu-fallback=small", "not auto, none or a list" },
		{ "tpu-fallback=8x4x4", "did you mean 4x4x8" },
		{ "tpu-fallback=2x2,2x2,2x2,2x2,2x2,2x2,2x2,2x2,2x2", "at most 8" },
		{ "tpu-topology=4x4x4 tpu-fallback=4x4x4", "not a smaller shape" },
		{ "tpu-topology=4x4x4 tpu-fallback=2x2", "not a smaller shape" },
		{ "tpu-regrow=maybe", "neither yes nor no" },
		{ "tpu-health=fine", "not one of healthy, degraded" },
		{ "tpu-framework=tf", "not one of jax, torch-xla, torch-tpu, pathways, none" },
	};
	struct tpu_shape shape;

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		ck_assert_msg(!normalized(cases[i][0], &shape), "%s", cases[i][0]);
		assert_contains(err.text, cases[i][1]);
	}
}
END_TEST

START_TEST(a_refusal_changes_nothing)
{
	struct tpu_request request = { 0 };
	bool found;

	ck_assert(tpu_request_parse(&request, "tpu-regrow tpu-slices=4-2", &found, NULL));
	ck_assert(tpu_request_set(&request, "tpu-slices", "4-2", NULL));
	ck_assert(!request.regrow && !request.min_slices);
}
END_TEST

START_TEST(a_comment_is_a_request_only_if_it_holds_nothing_else)
{
	static const char *const requests[] = { "tpu-regrow", " --tpu-slices=2\ttpu-type=v5p\n",
						"tpu-topolgy=4x4x4" };
	static const char *const others[] = { NULL,
					      "",
					      " ",
					      "-",
					      "=",
					      "tpu-slices=2 again",
					      "was tpu-slices=2",
					      "tpu-slices=2 lr=3" };

	for (size_t i = 0; i < TPU_COUNT(requests); i++)
		ck_assert_msg(tpu_comment_is_request(requests[i]), "%s", requests[i]);
	for (size_t i = 0; i < TPU_COUNT(others); i++)
		ck_assert_msg(!tpu_comment_is_request(others[i]), "%s", others[i]);
}
END_TEST

START_TEST(a_huge_comment_is_refused_only_if_it_is_a_request)
{
	static char text[100000];
	struct tpu_request request = { 0 };
	bool found;

	memset(text, 'x', sizeof(text) - 1);
	ck_assert(!tpu_comment_is_request(text));
	memcpy(text, "tpu-type=", sizeof("tpu-type=") - 1);
	ck_assert(tpu_comment_is_request(text));
	ck_assert_int_eq(tpu_request_parse(&request, text, &found, &err), TPU_BAD_INPUT);
	assert_contains(err.text, "at most 65536 bytes");
}
END_TEST

START_TEST(whatever_is_accepted_survives_the_text_form)
{
	static const char *const pieces[] = { "4x4x", "2x",  "4",   "8",    "16", "-",
					      ",",    "v5p", "v6e", "auto", "×",  "jax" };
	struct tpu_random random = { 1 };
	size_t n_accepted = 0;

	for (int round = 0; round < 20000; round++) {
		struct tpu_text text = { 0 };
		struct tpu_shape shape;
		char *form;

		tpu_text_printf(&text, "%s=", tpu_option_at(round % TPU_N_OPTIONS)->name);
		for (uint32_t n = tpu_random_below(&random, 4); n; n--)
			tpu_text_printf(&text, "%s",
					pieces[tpu_random_below(&random, TPU_COUNT(pieces))]);
		form = normalized(text.data, &shape);
		if (form) {
			char *again = normalized(form, &shape);

			ck_assert_pstr_eq(again, form);
			n_accepted++;
			free(again);
		}
		free(form);
		tpu_text_clear(&text);
	}
	ck_assert_uint_gt(n_accepted, 1000);
}
END_TEST

TEST_SUITE("request", requests_are_read_and_written, refusals_name_the_mend,
	   a_comment_is_a_request_only_if_it_holds_nothing_else,
	   a_huge_comment_is_refused_only_if_it_is_a_request, a_refusal_changes_nothing,
	   whatever_is_accepted_survives_the_text_form)
