/* Errors as values: the core describes a failure and the edge reports it once. */
#pragma once

#include <stddef.h>

#include "lib/base/memory.h"

enum tpu_status {
	TPU_OK = 0,
	TPU_BAD_INPUT,  /* malformed or illegal text */
	TPU_NEVER_FITS, /* legal, but this cluster can never satisfy it */
	TPU_NOT_NOW,    /* may succeed later */
	TPU_NOT_FOUND,
	TPU_CONFLICT, /* someone else holds it */
	TPU_HARDWARE, /* the fabric blames particular hosts */
	TPU_TIMEOUT,
	TPU_IO,          /* a file, Slurm or the fabric failed or did not answer */
	TPU_UNAVAILABLE, /* the fabric is down, over quota or refuses our token: nobody's fault */
};

#define TPU_ERROR_MAX 512

struct tpu_error {
	enum tpu_status code;
	char text[TPU_ERROR_MAX]; /* one line, safe to print on a terminal */
};

#define TPU_PRINTF(format_arg) __attribute__((format(printf, format_arg, (format_arg) + 1)))
/* For an error that the function reads as well as fills, and that so must not be NULL. */
#define TPU_NEEDS(parameter) __attribute__((nonnull(parameter)))
#define TPU_COUNT(array) (sizeof(array) / sizeof((array)[0]))

void tpu_error_set(struct tpu_error *err, enum tpu_status code, const char *format, ...)
	TPU_PRINTF(3);

/*
 * Fills err, which may be NULL, and yields code. The arguments may point into err->text. A macro,
 * so that static analysis sees that the result is not TPU_OK.
 */
#define tpu_fail(err, code, ...)                                                                   \
	__extension__({                                                                            \
		enum tpu_status tpu_fail_code = (code);                                            \
		tpu_error_set((err), tpu_fail_code, __VA_ARGS__);                                  \
		tpu_fail_code;                                                                     \
	})

/* Puts "CONTEXT: " before the message of an error that is being passed up. Returns its code. */
enum tpu_status tpu_error_prefix(struct tpu_error *err, const char *format, ...) TPU_PRINTF(2);
