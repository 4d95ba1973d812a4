/*
 * Building and reading the emulator's JSON. Builders return a new reference and take over the
 * references that they are given. A null value stands for an absent field, as in Google's replies.
 */
#pragma once

#include "lib/base/json.h"

struct field {
	const char *key;
	json_object *value;
};

/* OBJECT({ "name", text("c0") }, { "count", nonzero(n) }) */
#define OBJECT(...)                                                                                \
	object_of((const struct field[]){ __VA_ARGS__ },                                           \
		  sizeof((const struct field[]){ __VA_ARGS__ }) / sizeof(struct field))

json_object *object_of(const struct field *fields, size_t n_fields);
json_object *array_of(json_object *only_item);
/* Absent if NULL or empty. */
json_object *text(const char *string);
json_object *textf(const char *format, ...) TPU_PRINTF(1);
json_object *nonzero(int number);
/* RFC 3339; absent if zero. */
json_object *timestamp(double unix_seconds);

/* Readers lend. A missing parent or key is NULL; get_text reads that, or a non-string, as "". */
json_object *get(const json_object *parent, const char *key);
const char *get_text(const json_object *parent, const char *key);
double get_number(const json_object *parent, const char *key, double fallback);

/* Zeroed memory. The emulator ends if there is none. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
