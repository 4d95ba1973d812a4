/* Findings, and how they are shown. */
#include <assert.h>

#include "tools/tpuslice/selftest/selftest.h"

const char *const tpu_result_names[TPU_RESULTS] = { "pass", "skipped", "fail" };

void tpu_sheet_add(struct tpu_sheet *sheet, const char *name, enum tpu_result result,
		   const char *format, ...)
{
	struct tpu_finding *finding = &sheet->findings[sheet->count];
	va_list args;

	assert(sheet->count < TPU_COUNT(sheet->findings));
	sheet->count++;
	tpu_copy(finding->name, sizeof(finding->name), name);
	finding->result = result;
	va_start(args, format);
	vsnprintf(finding->detail, sizeof(finding->detail), format, args);
	va_end(args);
	tpu_make_printable(finding->detail);
}

void tpu_sheet_judge(struct tpu_sheet *sheet, const char *name, const char *good,
		     const char *problem, const char *advice)
{
	if (*problem)
		tpu_sheet_add(sheet, name, TPU_FAIL, "%s; %s", problem, advice);
	else
		tpu_sheet_add(sheet, name, TPU_PASS, "%s", good);
}

void tpu_sheet_publish(struct tpu_sheet *sheet, struct tpu_selftest *test)
{
	for (size_t i = 0; i < sheet->count; i++) {
		const struct tpu_finding *finding = &sheet->findings[i];
		const char *result = tpu_result_names[finding->result];
		struct json_object *check = tpu_json_push_object(test->checks);

		tpu_json_set_string(check, "name", finding->name);
		tpu_json_set_string(check, "result", result);
		tpu_json_set_string(check, "detail", finding->detail);
		test->n_results[finding->result]++;
		if (!test->as_json)
			printf("%-8s %-19s %s\n", result, finding->name, finding->detail);
	}
	fflush(stdout);
	sheet->count = 0;
}
