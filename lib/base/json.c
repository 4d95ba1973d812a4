#include "lib/base/json.h"

#include <limits.h>

static size_t line_at(const char *text, size_t offset)
{
	size_t line = 1;

	while (offset--)
		line += text[offset] == '\n';
	return line;
}

enum tpu_status tpu_json_parse(const char *text, size_t length, struct json_object **value,
			       struct tpu_error *err)
{
	struct json_tokener *tokener;
	enum json_tokener_error problem;
	size_t end;

	*value = NULL;
	if (length >= INT_MAX)
		return tpu_fail(err, TPU_BAD_INPUT, "JSON of %zu bytes is too long", length);
	tokener = tpu_allocated(json_tokener_new());
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
	*value = json_tokener_parse_ex(tokener, text, (int)length);
	problem = json_tokener_get_error(tokener);
	end = json_tokener_get_parse_end(tokener);
	json_tokener_free(tokener);
	if (*value && end == length)
		return TPU_OK;
	json_object_put(*value);
	*value = NULL;
	if (problem == json_tokener_continue)
		return tpu_fail(err, TPU_BAD_INPUT, "JSON is cut short after %zu bytes", length);
	return tpu_fail(err, TPU_BAD_INPUT, "bad JSON at byte %zu, line %zu: %s", end,
			line_at(text, end),
			problem ? json_tokener_error_desc(problem) : "expected one value");
}

const char *tpu_json_text(struct json_object *value)
{
	return tpu_allocated(json_object_to_json_string_ext(
		value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE));
}

struct json_object *tpu_json_member(const struct json_object *object, const char *key,
				    enum json_type type)
{
	struct json_object *member;

	if (!json_object_object_get_ex(object, key, &member) || !json_object_is_type(member, type))
		return NULL;
	return member;
}

const char *tpu_json_string(const struct json_object *object, const char *key, const char *fallback)
{
	struct json_object *member = tpu_json_member(object, key, json_type_string);

	return member ? json_object_get_string(member) : fallback;
}

int64_t tpu_json_int(const struct json_object *object, const char *key, int64_t fallback)
{
	struct json_object *member = tpu_json_member(object, key, json_type_int);

	return member ? json_object_get_int64(member) : fallback;
}

bool tpu_json_bool(const struct json_object *object, const char *key)
{
	return json_object_get_boolean(tpu_json_member(object, key, json_type_boolean));
}

size_t tpu_json_length(const struct json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

void tpu_json_set(struct json_object *object, const char *key, struct json_object *value)
{
	if (json_object_object_add(tpu_allocated(object), key, tpu_allocated(value)) != 0)
		tpu_out_of_memory();
}

void tpu_json_set_string(struct json_object *object, const char *key, const char *value)
{
	if (value)
		tpu_json_set(object, key, json_object_new_string(value));
}

void tpu_json_set_int(struct json_object *object, const char *key, int64_t value)
{
	tpu_json_set(object, key, json_object_new_int64(value));
}

void tpu_json_set_bool(struct json_object *object, const char *key, bool value)
{
	tpu_json_set(object, key, json_object_new_boolean(value));
}

void tpu_json_set_null(struct json_object *object, const char *key)
{
	if (json_object_object_add(tpu_allocated(object), key, NULL) != 0)
		tpu_out_of_memory();
}

void tpu_json_push(struct json_object *array, struct json_object *value)
{
	if (json_object_array_add(tpu_allocated(array), tpu_allocated(value)) != 0)
		tpu_out_of_memory();
}

struct json_object *tpu_json_add_object(struct json_object *object, const char *key)
{
	struct json_object *added = json_object_new_object();

	tpu_json_set(object, key, added);
	return added;
}

struct json_object *tpu_json_add_array(struct json_object *object, const char *key)
{
	struct json_object *added = json_object_new_array();

	tpu_json_set(object, key, added);
	return added;
}

struct json_object *tpu_json_push_object(struct json_object *array)
{
	struct json_object *added = json_object_new_object();

	tpu_json_push(array, added);
	return added;
}
