/*
 * Finds the cubes with maintenance ahead, which the health of partitions does not show, from their
 * reservations. That takes a request or two for a whole pod.
 */
#pragma once

#include "lib/base/json.h"

struct tpu_compute;

struct tpu_maintenance_notice {
	uint64_t sub_block; /* tpu_hash of its id */
	uint64_t summary;   /* changes with the announcement; never 0 */
};

/* Starts as { 0 }. */
struct tpu_maintenance_notices {
	struct tpu_maintenance_notice *items;
	size_t count;
};

/* Starts as { 0 }. */
struct tpu_maintenance {
	struct tpu_maintenance_notices notices;
	int64_t stale_ms;
	struct json_object *reservations; /* {"stale_ms", "names"} by the URL of each zone's list */
};

/*
 * Brings compute->maintenance up to date, unless that was tried seconds ago. An error leaves the
 * earlier notices. A project that has no reservations, or hides them, has no notices.
 */
enum tpu_status tpu_maintenance_refresh(struct tpu_compute *compute, int64_t deadline_ms,
					struct tpu_error *err);
void tpu_maintenance_clear(struct tpu_maintenance *maintenance);

/* The sub-block's summary, or 0. */
uint64_t tpu_maintenance_find(const struct tpu_maintenance *maintenance, uint64_t sub_block);
