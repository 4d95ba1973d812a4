/*
 * The member "tpuslice" inside a text field that the site may use as well. The site's part is kept
 * byte for byte, whether it is JSON or not.
 */
#pragma once

#include "lib/base/json.h"

#define TPU_RECORD_KEY "\"tpuslice\""

/*
 * The caller puts *body. TPU_NOT_FOUND if field, which may be NULL, has no record; TPU_BAD_INPUT if
 * the record is damaged or of another version.
 */
enum tpu_status tpu_envelope_open(const char *field, int version, struct json_object **body,
				  struct tpu_error *err);

/* An empty body of that version, or NULL. */
struct json_object *tpu_envelope_body(int version);

/* field with body, if not NULL, in place of its records. The caller frees the result. */
char *tpu_envelope_seal(const char *field, struct json_object *body);
