/* Makes an inventory from the Pod, Cube and Slice lines of a configuration, in any order. */
#pragma once

#include "lib/model/inventory/inventory.h"

#define TPU_MAX_ENTRIES 65536

/* Pod comes last because the other two kinds of line have a Pod key as well. */
enum tpu_entry_kind {
	TPU_ENTRY_CUBE,
	TPU_ENTRY_SLICE,
	TPU_ENTRY_POD,
	TPU_ENTRY_KINDS,
};

struct tpu_origin {
	const char *file;
	uint32_t line;
};

/* One line, with its values parsed but not yet checked against each other. */
struct tpu_entry {
	enum tpu_entry_kind kind;
	struct tpu_origin origin;
	char *name;
	bool spot;
	time_t end_time;

	/* Of a pod. */
	const struct tpu_generation *generation;
	enum tpu_fabric_kind fabric;
	char *project;
	char *zone;
	uint32_t max_cubes; /* 0 for no limit of its own */
	uint32_t chips_per_host;

	/* Of a cube or slice. */
	char *pod;
	char *nodes;
	char *instances;
	char *instance_group;
	struct tpu_shape shape;
	bool twisted;
};

/* Puts "FILE:LINE: " before the message. Returns its code. */
enum tpu_status tpu_origin_blame(struct tpu_origin origin, struct tpu_error *err);

/* Checks what can be told from an entry and its pod's entry (its own, if it is a pod). */
enum tpu_status tpu_entry_check(const struct tpu_entry *entry, const struct tpu_entry *pod,
				struct tpu_error *err);

/*
 * Copies what it needs. Pods keep the order of their entries. The caller clears the inventory,
 * which starts as { 0 }, whatever the result.
 */
enum tpu_status tpu_inventory_build(const struct tpu_entry *entries, size_t n_entries,
				    struct tpu_inventory *inventory, struct tpu_error *err);
