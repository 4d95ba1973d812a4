#include "lib/model/record/fields.h"

#include <string.h>

#include "lib/base/text.h"

#define LATEST_TIME 253402300799 /* the end of the year 9999 */

void tpu_reader_refuse(struct tpu_reader *reader, const char *key)
{
	if (reader->status == TPU_OK)
		reader->status = tpu_fail(reader->err, TPU_BAD_INPUT,
					  "the tpuslice record has no valid \"%s\"", key);
}

static int64_t read_in_range(struct tpu_reader *reader, const struct json_object *object,
			     const char *key, int64_t min, int64_t max)
{
	int64_t value =
		tpu_json_int(object, key, json_object_object_get_ex(object, key, NULL) ? -1 : 0);

	if (value >= min && value <= max)
		return value;
	tpu_reader_refuse(reader, key);
	return min;
}

uint32_t tpu_read_number(struct tpu_reader *reader, const struct json_object *object,
			 const char *key, uint32_t min, uint32_t max)
{
	return (uint32_t)read_in_range(reader, object, key, min, max);
}

time_t tpu_read_time(struct tpu_reader *reader, const struct json_object *object, const char *key)
{
	return read_in_range(reader, object, key, 0, LATEST_TIME);
}

struct tpu_shape tpu_read_shape(struct tpu_reader *reader, const struct json_object *object,
				const char *key)
{
	struct tpu_shape shape = { 0 };

	if (tpu_shape_parse(tpu_json_string(object, key, ""), &shape, NULL) != TPU_OK)
		tpu_reader_refuse(reader, key);
	return shape;
}

char *tpu_read_string(struct tpu_reader *reader, const struct json_object *object, const char *key)
{
	const char *value = tpu_json_string(object, key, NULL);
	char *copy = tpu_strdup(value);

	if (!value)
		tpu_reader_refuse(reader, key);
	return copy;
}

void tpu_read_line(const struct json_object *object, const char *key, char *line, size_t size)
{
	tpu_copy(line, size, tpu_json_string(object, key, ""));
	tpu_make_printable(line);
}

void tpu_write_number(struct json_object *object, const char *key, int64_t value)
{
	if (value)
		tpu_json_set_int(object, key, value);
}

void tpu_write_flag(struct json_object *object, const char *key, bool value)
{
	if (value)
		tpu_json_set_bool(object, key, true);
}

void tpu_write_text(struct json_object *object, const char *key, const char *value)
{
	if (!(!value || !*value))
		tpu_json_set_string(object, key, value);
}

void tpu_write_shape(struct json_object *object, const char *key, struct tpu_shape shape)
{
	tpu_json_set_string(object, key, tpu_shape_name(shape).text);
}
