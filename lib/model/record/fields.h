/* Typed members of a record. A reader keeps its first error, so a run of reads needs one check. */
#pragma once

#include <time.h>

#include "lib/base/json.h"
#include "lib/model/shape/shape.h"

struct tpu_reader {
	enum tpu_status status;
	struct tpu_error *err;
};

void tpu_reader_refuse(struct tpu_reader *reader, const char *key);

/* A missing number or time is 0. */
uint32_t tpu_read_number(struct tpu_reader *reader, const struct json_object *object,
			 const char *key, uint32_t min, uint32_t max);
time_t tpu_read_time(struct tpu_reader *reader, const struct json_object *object, const char *key);
struct tpu_shape tpu_read_shape(struct tpu_reader *reader, const struct json_object *object,
				const char *key);
/* The caller frees the result. */
char *tpu_read_string(struct tpu_reader *reader, const struct json_object *object, const char *key);
/* Copies optional text, cut to size and made printable. */
void tpu_read_line(const struct json_object *object, const char *key, char *line, size_t size);

/* These leave out 0, false and empty text. */
void tpu_write_number(struct json_object *object, const char *key, int64_t value);
void tpu_write_flag(struct json_object *object, const char *key, bool value);
void tpu_write_text(struct json_object *object, const char *key, const char *value);
void tpu_write_shape(struct json_object *object, const char *key, struct tpu_shape shape);
