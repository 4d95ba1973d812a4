/*
 * Turns the hosts that a fabric lists into a new inventory. Names, order and settings of the
 * present one are kept wherever the hardware allows, so that running jobs do not notice the change.
 */
#pragma once

#include "lib/base/text.h"
#include "lib/fabric/discovery.h"
#include "lib/model/config/config.h"
#include "lib/model/inventory/build.h"

/* One difference between the fabric and the present inventory. */
struct tpu_drift {
	const char
		*kind; /* "added", "removed", "moved", "reordered", "replaced", "missing", "ends" */
	char cube[64];
	char text[320];
};

/* Set config and zero the rest. */
struct tpu_draft {
	const struct tpu_config *config;
	struct tpu_entry *entries; /* each pod, then its cubes */
	size_t n_entries;
	struct tpu_drift *drift;
	size_t n_drift;
};

/* Adds the pods of one discovery, whose hosts it reorders. */
enum tpu_status tpu_draft_add(struct tpu_draft *draft, enum tpu_fabric_kind kind,
			      struct tpu_discovery *discovery, struct tpu_error *err);
void tpu_draft_clear(struct tpu_draft *draft);

/* Appends the Pod and Cube lines to inventory, and NodeName lines for slurm.conf to nodes. */
enum tpu_status tpu_draft_write(const struct tpu_draft *draft, struct tpu_text *inventory,
				struct tpu_text *nodes, struct tpu_error *err);
