/* The part of a draft that concerns the hosts of one cube. */
#pragma once

#include "tools/tpuslice/discover/draft.h"

struct tpu_found_cube {
	const struct tpu_found_host *hosts;
	size_t n_hosts;
	const struct tpu_cube *known; /* in the present inventory, or NULL */
};

/* Sets the entry's hosts, Spot and EndTime, and notes how they drift from the known cube's. */
enum tpu_status tpu_draft_fill_cube(struct tpu_draft *draft, const struct tpu_found_cube *cube,
				    struct tpu_entry *entry, struct tpu_error *err);

void tpu_draft_note(struct tpu_draft *draft, const char *kind, const char *cube, const char *format,
		    ...) TPU_PRINTF(4);
