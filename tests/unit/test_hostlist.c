#include "lib/base/text.h"
#include "lib/model/inventory/hostlist.h"
#include "tests/unit/suite.h"

START_TEST(lists_expand_in_written_order_and_compress_back)
{
	static const struct {
		const char *list;
		const char *names;
	} cases[] = {
		{ "", "" },
		{ "tpu[0008-0010]", "tpu0008 tpu0009 tpu0010 " },
		{ "c0-tpu", "c0-tpu " },
		{ "b[9-10,3],a1", "b9 b10 b3 a1 " },
		{ "c[0-1]-h[0-1]", "c0-h0 c0-h1 c1-h0 c1-h1 " },
		{ "-, t1,-,-", "- t1 - - " },
		{ "t1,t1,t01", "t1 t1 t01 " },
	};

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		struct tpu_names names;
		struct tpu_names again;
		struct tpu_text joined = { 0 };
		char *compressed;

		ck_assert_int_eq(tpu_hostlist_expand(cases[i].list, 4, &names, NULL), TPU_OK);
		compressed = tpu_hostlist_compress((const char *const *)names.items, names.count);
		ck_assert_int_eq(tpu_hostlist_expand(compressed, 4, &again, NULL), TPU_OK);
		ck_assert_uint_eq(again.count, names.count);
		for (size_t n = 0; n < names.count; n++) {
			ck_assert_str_eq(again.items[n], names.items[n]);
			tpu_text_printf(&joined, "%s ", names.items[n]);
		}
		ck_assert_str_eq(tpu_text_peek(&joined), cases[i].names);
		tpu_text_clear(&joined);
		tpu_names_clear(&names);
		tpu_names_clear(&again);
		free(compressed);
	}
}

START_TEST(bad_lists_are_refused_before_slurm_expands_them)
{
	static const char *const cases[][2] = {
		{ "t[0-16]", "17 names, over the limit of 16" },
		{ "t[0-9999]u[0-9999]v[0-9999]", "more than 65536" },
		{ "t[0-999999999999999999]", "more than 65536" },
		{ "t[3-1]", "backwards" },
		{ "t[1-3", "not closed" },
		{ "t[]", "numbers and ranges" },
		{ "t[[1]]", "numbers and ranges" },
		{ "t[1-2]x", "nothing may follow" },
		{ "t1]", "only letters" },
		{ "$(true)", "only letters" },
		{ "t1234567890123456789", "18 digits" },
		{ "tttttttttttttttttttttttttttttttttttttttttttttttttttttttttttttt[10]",
		  "longer than 63" },
	};

	for (size_t i = 0; i < TPU_COUNT(cases); i++) {
		struct tpu_names names;
		struct tpu_error err;

		ck_assert_int_eq(tpu_hostlist_expand(cases[i][0], 16, &names, &err), TPU_BAD_INPUT);
		assert_contains(err.text, cases[i][1]);
		ck_assert_uint_eq(names.count, 0);
	}
}

TEST_SUITE("hostlist", lists_expand_in_written_order_and_compress_back,
	   bad_lists_are_refused_before_slurm_expands_them)
