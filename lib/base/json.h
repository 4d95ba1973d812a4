/* json-c for text that cannot be trusted: strict parsing and accessors that take NULL. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

/* Parses exactly one value, other than null. The caller puts *value. */
enum tpu_status tpu_json_parse(const char *text, size_t length, struct json_object **value,
			       struct tpu_error *err);

/* One line, owned by value. */
const char *tpu_json_text(struct json_object *value);

/* The member, borrowed, if object is an object and the member has that type; else NULL. */
struct json_object *tpu_json_member(const struct json_object *object, const char *key,
				    enum json_type type);
const char *tpu_json_string(const struct json_object *object, const char *key,
			    const char *fallback);
int64_t tpu_json_int(const struct json_object *object, const char *key, int64_t fallback);
bool tpu_json_bool(const struct json_object *object, const char *key);
/* 0 for anything but an array. */
size_t tpu_json_length(const struct json_object *array);

/* Builders. Each takes over value, and aborts if json-c could not make either side. */
void tpu_json_set(struct json_object *object, const char *key, struct json_object *value);
/* Leaves out a value of NULL. */
void tpu_json_set_string(struct json_object *object, const char *key, const char *value);
void tpu_json_set_int(struct json_object *object, const char *key, int64_t value);
void tpu_json_set_bool(struct json_object *object, const char *key, bool value);
void tpu_json_set_null(struct json_object *object, const char *key);
void tpu_json_push(struct json_object *array, struct json_object *value);

/* Add an empty container and return it, borrowed. */
struct json_object *tpu_json_add_object(struct json_object *object, const char *key);
struct json_object *tpu_json_add_array(struct json_object *object, const char *key);
struct json_object *tpu_json_push_object(struct json_object *array);
