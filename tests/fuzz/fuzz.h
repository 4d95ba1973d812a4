/* The frame of a fuzz target: end the file with FUZZ_TEXT(function). */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"

#define require(condition)                                                                         \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition);    \
			abort();                                                                   \
		}                                                                                  \
	} while (0)

/* Every refusal is one line that is safe on a terminal. */
static inline void require_message(const struct tpu_error *err)
{
	struct tpu_error printable = *err;

	tpu_make_printable(printable.text);
	require(*err->text && strcmp(printable.text, err->text) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ_TEXT(function)                                                                        \
	int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)                               \
	{                                                                                          \
		char *text = strndup((const char *)data, size);                                    \
		function(text);                                                                    \
		free(text);                                                                        \
		return 0;                                                                          \
	}
