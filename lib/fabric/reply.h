/* What an HTTP reply means, in Google's and Kubernetes' manner of reporting errors. */
#pragma once

#include "lib/base/json.h"

/*
 * Gives the codes of tpu_http_call.error. On success the caller puts *reply. secret, which may be
 * NULL, is kept out of the error even if the server repeats it.
 */
enum tpu_status tpu_reply_parse(long code, const char *body, size_t length, const char *secret,
				struct json_object **reply, struct tpu_error *err);

/* The first entry of holder.error.errors, borrowed, or NULL. */
struct json_object *tpu_reply_first_error(const struct json_object *holder);
