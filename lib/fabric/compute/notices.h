/*
 * What a reservation says of each cube: its announced maintenance, which partitions do not show,
 * and a count of its faults. One read tells which cubes of a whole pod are worth a look.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/base/json.h"

struct tpu_compute;

/* Each summary is a hash that changes with what it stands for. */
struct tpu_notice {
	uint64_t sub_block;   /* tpu_hash of its id */
	uint64_t maintenance; /* 0 if none is announced */
	uint64_t health;
};

/* Starts as { 0 }. A sub-block that a later list leaves out keeps what was last said of it. */
struct tpu_notices {
	struct tpu_notice *items;
	size_t count;
	int64_t stale_ms;
	struct json_object *lists; /* the URL of each block's list of sub-blocks */
	int64_t lists_stale_ms;
};

/*
 * Brings compute->notices up to date, unless that was tried seconds ago. A project that has no
 * reservations, or hides them, has no notices.
 */
enum tpu_status tpu_notices_refresh(struct tpu_compute *compute, int64_t deadline_ms,
				    struct tpu_error *err);
void tpu_notices_clear(struct tpu_notices *notices);

/* NULL if nothing has been said of it. */
struct tpu_notice *tpu_notices_find(const struct tpu_notices *notices, uint64_t sub_block);
