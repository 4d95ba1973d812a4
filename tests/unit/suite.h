/* Turns a list of Check tests into a program: end the file with TEST_SUITE("name", a, b, ...). */
#pragma once

#include <check.h>
#include <stdlib.h>
#include <string.h>

#define SUITE_TIMEOUT_S 120

#define assert_contains(text, part)                                                                \
	ck_assert_msg(strstr((text), (part)), "\"%s\" lacks \"%s\"", (text), (part))

static inline int run_suite(const char *name, const TTest *const *tests, size_t n_tests)
{
	Suite *suite = suite_create(name);
	TCase *all = tcase_create(name);
	SRunner *runner;
	int n_failed;

	tcase_set_timeout(all, SUITE_TIMEOUT_S);
	for (size_t i = 0; i < n_tests; i++)
		tcase_add_test(all, tests[i]);
	suite_add_tcase(suite, all);
	runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	n_failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return n_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

#define TEST_SUITE(name, ...)                                                                      \
	int main(void)                                                                             \
	{                                                                                          \
		const TTest *tests[] = { __VA_ARGS__ };                                            \
		return run_suite(name, tests, sizeof(tests) / sizeof(tests[0]));                   \
	}
