#include "tools/sandbox/emulator/base/values.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

json_object *object_of(const struct field *fields, size_t n_fields)
{
	json_object *object = json_object_new_object();

	for (size_t i = 0; i < n_fields; i++)
		if (fields[i].value)
			json_object_object_add(object, fields[i].key, fields[i].value);
	return object;
}

json_object *array_of(json_object *only_item)
{
	json_object *array = json_object_new_array_ext(1);

	json_object_array_add(array, only_item);
	return array;
}

json_object *text(const char *string)
{
	return string && *string ? json_object_new_string(string) : NULL;
}

json_object *textf(const char *format, ...)
{
	char string[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(string, sizeof(string), format, args);
	va_end(args);
	return text(string);
}

json_object *nonzero(int number)
{
	return number ? json_object_new_int(number) : NULL;
}

json_object *timestamp(double unix_seconds)
{
	/* Compute Engine answers in Pacific time, which catches clients that ignore offsets. */
	time_t pacific = (time_t)unix_seconds - 8 * 3600;
	char string[40];
	struct tm parts;

	if (unix_seconds == 0)
		return NULL;
	strftime(string, sizeof(string), "%FT%T.000-08:00", gmtime_r(&pacific, &parts));
	return text(string);
}

json_object *get(const json_object *parent, const char *key)
{
	return json_object_object_get(parent, key);
}

const char *get_text(const json_object *parent, const char *key)
{
	return tpu_json_string(parent, key, "");
}

double get_number(const json_object *parent, const char *key, double fallback)
{
	json_object *value = get(parent, key);

	return value ? json_object_get_double(value) : fallback;
}

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		errx(EXIT_FAILURE, "out of memory");
	return memory;
}
