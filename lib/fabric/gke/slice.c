#include "lib/fabric/gke/slice.h"

#include <stdio.h>
#include <string.h>

#include "lib/fabric/backend.h"
#include "lib/fabric/gke/api.h"

/* Beside Compute Engine's states. Any other, such as a failed health probe, reads as unknown. */
static const struct {
	const char *reason;
	enum tpu_slice_state state;
} reasons[] = {
	{ "", TPU_SLICE_FORMING },
	{ "SliceNotCreated", TPU_SLICE_FORMING },
	{ "INACTIVE", TPU_SLICE_FORMING },
	{ "INCOMPLETE", TPU_SLICE_FORMING },
	{ "SliceCreationFailed", TPU_SLICE_FAILED },
	{ "PreflightError", TPU_SLICE_FAILED },
	{ "MMIGNotFound", TPU_SLICE_FAILED },
};

struct json_object *tpu_gke_slice_create(const struct tpu_slice *slice, struct json_object *ids)
{
	struct json_object *object = json_object_new_object();
	struct json_object *metadata = tpu_json_add_object(object, "metadata");
	struct json_object *spec = tpu_json_add_object(object, "spec");

	tpu_json_set(spec, "partitionIds", ids);
	tpu_json_set_string(spec, "type", slice->pod->generation->name);
	tpu_json_set_string(spec, "topology", tpu_shape_name(slice->shape).text);
	tpu_json_set_string(metadata, "name", slice->owner);
	tpu_json_set_string(tpu_json_add_object(metadata, "labels"), "app.kubernetes.io/managed-by",
			    "tpuslice");
	/* Without it, one rate limit or slow operation fails the Slice for good. */
	tpu_json_set_string(tpu_json_add_object(metadata, "annotations"),
			    "slice.gke.io/retry-on-failure", "true");
	tpu_json_set_string(object, "apiVersion", "accelerator.gke.io/v1beta1");
	tpu_json_set_string(object, "kind", "Slice");
	return object;
}

enum tpu_slice_state tpu_gke_slice_state(const struct json_object *object)
{
	const char *reason = tpu_json_string(tpu_gke_ready_condition(object), "reason", "");

	if (!object)
		return TPU_SLICE_ABSENT;
	/* The finalizer keeps a deleted Slice, which may go on reading ACTIVE for a while. */
	if (*tpu_gke_metadata(object, "deletionTimestamp"))
		return TPU_SLICE_DEFORMING;
	for (size_t i = 0; i < TPU_COUNT(reasons); i++)
		if (strcmp(reasons[i].reason, reason) == 0)
			return reasons[i].state;
	return tpu_slice_state_parse(reason);
}

void tpu_gke_slice_describe(const struct json_object *object, char *text, size_t size)
{
	struct json_object *ready = tpu_gke_ready_condition(object);
	const char *message = tpu_json_string(ready, "message", "");

	snprintf(text, size, "%s%s%s",
		 tpu_json_string(ready, "reason", "no word from the slice controller"),
		 *message ? ": " : "", message);
}

struct json_object *tpu_gke_slice_spec(const struct json_object *object)
{
	return tpu_json_member(object, "spec", json_type_object);
}

struct json_object *tpu_gke_slice_ids(const struct json_object *object)
{
	return tpu_json_member(tpu_gke_slice_spec(object), "partitionIds", json_type_array);
}
