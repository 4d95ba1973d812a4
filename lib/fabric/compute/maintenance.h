/*
 * Finds the cubes with maintenance ahead from their reservation, which takes one request while
 * there are none. The health of partitions does not show it.
 */
#pragma once

#include "lib/fabric/compute/api.h"

struct tpu_maintenance_notice {
	uint64_t sub_block; /* tpu_hash of its id */
	uint64_t summary;   /* changes with the announcement; never 0 */
};

/* Starts as { 0 }; the caller frees items. */
struct tpu_maintenance_notices {
	struct tpu_maintenance_notice *items;
	size_t count;
};

/* Adds those of one zone. A project that has no reservations there, or hides them, has none. */
enum tpu_status tpu_maintenance_read(struct tpu_compute *compute, struct tpu_place place,
				     int64_t deadline_ms, struct tpu_maintenance_notices *notices,
				     struct tpu_error *err);

/* The sub-block's summary, or 0. */
uint64_t tpu_maintenance_find(const struct tpu_maintenance_notices *notices, uint64_t sub_block);
