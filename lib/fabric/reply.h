/* What an HTTP reply means, in Google's and Kubernetes' manner of reporting errors. */
#pragma once

#include "lib/base/json.h"

/* A cube's reply has about 100 objects and arrays, and a page of Kubernetes nodes 80,000. */
#define TPU_RESOURCE_OBJECTS 1024
#define TPU_LIST_OBJECTS 131072

/* Parsed, "{}" takes hundreds of bytes, so a limit on a reply's length is none on memory. */
enum tpu_status tpu_reply_check_size(const char *body, size_t length, size_t max_objects,
				     struct tpu_error *err);

/*
 * A rate limit is TPU_NOT_NOW, and a failure that is not the request's TPU_IO. On success the
 * caller puts *reply. secret, which may be NULL, is kept out of the error even if the server
 * repeats it.
 */
enum tpu_status tpu_reply_parse(long code, const char *body, size_t length, const char *secret,
				struct json_object **reply, struct tpu_error *err);

/* The first entry of holder.error.errors, borrowed, or NULL. */
struct json_object *tpu_reply_first_error(const struct json_object *holder);
