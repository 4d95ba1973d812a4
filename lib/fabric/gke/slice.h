/* The Slice resource: writing one, and reading its state. No I/O; any JSON is safe. */
#pragma once

#include "lib/base/json.h"
#include "lib/fabric/fabric.h"

/* Takes over the array of partition ids. The caller puts the result. */
struct json_object *tpu_gke_slice_create(const struct tpu_slice *slice, struct json_object *ids);

/* A NULL object is an absent slice. */
enum tpu_slice_state tpu_gke_slice_state(const struct json_object *object);

/* The reason and message of its Ready condition. */
void tpu_gke_slice_describe(const struct json_object *object, char *text, size_t size);

/* Borrowed; NULL if absent. */
struct json_object *tpu_gke_slice_spec(const struct json_object *object);
struct json_object *tpu_gke_slice_ids(const struct json_object *object);
