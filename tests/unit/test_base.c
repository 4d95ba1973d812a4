#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "tests/unit/suite.h"

#include <sys/stat.h>
#include <unistd.h>

START_TEST(errors_stay_one_printable_line)
{
	struct tpu_error err;

	ck_assert_int_eq(tpu_fail(&err, TPU_BAD_INPUT, "%s", "8×8\n\033[2J\xc2\x9b\xff"),
			 TPU_BAD_INPUT);
	ck_assert_int_eq(tpu_error_prefix(&err, "line %d", 3), TPU_BAD_INPUT);
	ck_assert_str_eq(err.text, "line 3: 8×8??[2J???");
}
END_TEST

START_TEST(numbers_are_digits_within_range)
{
	const char *refused[] = {
		"", "-1", "+1", " 1", "1 ", "0x1", "101", "18446744073709551617"
	};
	uint64_t value = 0;

	ck_assert(tpu_parse_number("0100", 100, &value));
	ck_assert_uint_eq(value, 100);
	for (size_t i = 0; i < TPU_COUNT(refused); i++)
		ck_assert_msg(!tpu_parse_number(refused[i], 100, &value), "%s", refused[i]);
}
END_TEST

START_TEST(only_a_close_word_is_suggested)
{
	struct tpu_suggestion close = { .typed = "sparecube" };
	struct tpu_suggestion far = { .typed = "banana" };
	const char *known[] = { "SliceLinger", "SpareCubes", "MaxCubes" };

	for (size_t i = 0; i < TPU_COUNT(known); i++) {
		tpu_suggestion_offer(&close, known[i]);
		tpu_suggestion_offer(&far, known[i]);
	}
	ck_assert_str_eq(close.best, "SpareCubes");
	ck_assert_ptr_null(far.best);
}
END_TEST

START_TEST(json_is_exactly_one_value)
{
	const char *refused[] = { "", "null", "{\"a\":", "{} x", "{}{}" };
	struct json_object *value;

	for (size_t i = 0; i < TPU_COUNT(refused); i++)
		ck_assert_int_eq(tpu_json_parse(refused[i], strlen(refused[i]), &value, NULL),
				 TPU_BAD_INPUT);
	ck_assert_int_eq(tpu_json_parse("{\"a\":\"1\"}\n", 10, &value, NULL), TPU_OK);
	ck_assert_str_eq(tpu_json_string(value, "a", ""), "1");
	ck_assert_int_eq(tpu_json_int(value, "a", -1), -1);
	json_object_put(value);
}
END_TEST

START_TEST(files_are_bounded_and_pipes_refused)
{
	char path[] = "/tmp/tpuslice-test-XXXXXX";
	struct tpu_error err;
	char *contents;

	close(mkstemp(path));
	ck_assert_int_eq(tpu_file_replace(path, "twelve bytes", 0600, &err), TPU_OK);
	ck_assert_int_eq(tpu_file_read(path, 11, &contents, NULL, &err), TPU_BAD_INPUT);
	ck_assert_int_eq(tpu_file_read(path, 12, &contents, NULL, &err), TPU_OK);
	ck_assert_str_eq(contents, "twelve bytes");
	free(contents);
	unlink(path);
	ck_assert_int_eq(tpu_file_read(path, 12, &contents, NULL, &err), TPU_NOT_FOUND);
	ck_assert_int_eq(mkfifo(path, 0600), 0);
	ck_assert_int_eq(tpu_file_read(path, 12, &contents, NULL, &err), TPU_IO);
	assert_contains(err.text, "not a regular file");
	unlink(path);
}
END_TEST

TEST_SUITE("base", errors_stay_one_printable_line, numbers_are_digits_within_range,
	   only_a_close_word_is_suggested, json_is_exactly_one_value,
	   files_are_bounded_and_pipes_refused)
