/* Waiting for Slices to reach a state: a list, then a watch, and a new list if that breaks. */
#pragma once

#include "lib/fabric/fabric.h"
#include "lib/fabric/gke/api.h"

/* Set the first three members and zero the rest. */
struct tpu_gke_watch {
	const struct tpu_slice *slices;
	size_t n_slices;
	bool (*is_over)(const struct tpu_gke_watch *watch);

	struct json_object **seen; /* each slice's Slice as last seen; NULL if absent */
};

/* TPU_TIMEOUT at the deadline. Sets seen, unless the server never answered. May be called again. */
enum tpu_status tpu_gke_watch_wait(struct tpu_gke_watch *watch, const struct tpu_gke_api *api,
				   int64_t deadline_ms, struct tpu_error *err);
void tpu_gke_watch_clear(struct tpu_gke_watch *watch);
