/* The types of value that a setting can have. */
#pragma once

#include "lib/base/text.h"

struct tpu_setting {
	const char *key;
	/* Stores into field, whose C type is given below. An error does not name the key. */
	enum tpu_status (*parse)(const struct tpu_setting *setting, const char *text, void *field,
				 struct tpu_error *err);
	size_t offset;       /* of the field */
	const char *initial; /* the default, as it would be written; NULL for zero */
	uint32_t min;
	uint32_t max;
	const char *const *words; /* of a choice: indexed by its enum, up to max, with NULL gaps */
};

typedef enum tpu_status tpu_value_parser(const struct tpu_setting *setting, const char *text,
					 void *field, struct tpu_error *err);

/* Into a char *, which is allocated. */
tpu_value_parser tpu_value_text;
tpu_value_parser tpu_value_name; /* safe in a host list, a URL, a file name and a label */
tpu_value_parser tpu_value_project;
tpu_value_parser tpu_value_path; /* absolute */
tpu_value_parser tpu_value_url;
tpu_value_parser tpu_value_storage; /* an absolute path, or gs://BUCKET... */

/* Into a uint32_t, from min to max. */
tpu_value_parser tpu_value_number;
tpu_value_parser tpu_value_seconds;
tpu_value_parser tpu_value_percent; /* from 1 to 100 */

tpu_value_parser tpu_value_choice;     /* an enum */
tpu_value_parser tpu_value_bool;       /* bool */
tpu_value_parser tpu_value_time;       /* time_t */
tpu_value_parser tpu_value_generation; /* const struct tpu_generation * */
tpu_value_parser tpu_value_shape;      /* struct tpu_shape */
tpu_value_parser tpu_value_fallback;   /* struct tpu_fallback */

/* Frees whatever the setting's parser allocated in field. */
void tpu_value_clear(const struct tpu_setting *setting, void *field);
