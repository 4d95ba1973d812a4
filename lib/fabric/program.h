/* Asks a site's program a question, with a deadline and a limit on the answer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

struct tpu_program_call {
	const char *name;        /* for errors */
	const char *const *argv; /* argv[0] is a path */
	const char *input;       /* may be NULL */
	int input_fd;            /* if above 0, is read instead of input */
	size_t max_output_bytes;
	bool quote_errors; /* whether its standard error may be shown */
};

/*
 * The caller frees *output. Any exit status but 0 is TPU_IO. At the deadline or the limit the
 * program's whole process group is killed.
 */
enum tpu_status tpu_program_call(const struct tpu_program_call *call, int64_t deadline_ms,
				 char **output, struct tpu_error *err);
