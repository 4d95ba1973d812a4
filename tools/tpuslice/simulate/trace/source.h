/* The text of a trace file, which may be gzipped, or a tar archive of several traces. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"

/* Hands out the lines of a text, which it cuts up in place. */
struct tpu_lines {
	char *rest;
	size_t number; /* of the line last returned */
};

/* May change text. It names the line in an error; the caller adds the file. */
typedef enum tpu_status tpu_source_reader(const char *name, char *text, void *context,
					  struct tpu_error *err);

/* Calls read for the file or, in an archive, for each member that is named like a trace. */
enum tpu_status tpu_source_read(const char *path, tpu_source_reader *read, void *context,
				struct tpu_error *err);

/* The next line without its end (LF, CRLF or CR), or NULL. */
char *tpu_lines_next(struct tpu_lines *lines);

/* A finite decimal number and nothing else. */
bool tpu_parse_decimal(const char *text, double *value);
