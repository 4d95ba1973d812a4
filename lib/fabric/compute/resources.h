/*
 * Reads Compute Engine's replies. Nothing here fails on a member that is absent, unknown or of the
 * wrong type, and every string is borrowed from the reply and never NULL.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/fabric/fabric.h"

#define TPU_CUBE_PARTITIONS (2 * TPU_CUBE_HOSTS - 1)

struct tpu_slice_view {
	struct tpu_shape shape;
	enum tpu_slice_state state;
	const char *message;
};

struct tpu_partition {
	const char *id;
	uint64_t id_hash;
	const char *owner;
	int parent; /* its index, or -1 */
	bool unhealthy;
	bool vms_down; /* one reason to be unhealthy */
	struct tpu_slice_view slice;
};

struct tpu_cube_view {
	const char *multi_mig; /* "" unless attached */
	bool degraded;
	bool unhealthy; /* any partition */
	bool vms_down;  /* likewise; then some partitions may be absent */
	int n_partitions;
	struct tpu_partition partitions[TPU_CUBE_PARTITIONS];
};

/* From getAvailableAcceleratorTopologies. Fails only if the partitions cannot be a cube's. */
enum tpu_status tpu_cube_view_parse(const struct json_object *reply, struct tpu_cube_view *view,
				    struct tpu_error *err);

/* Indices, or -1. An empty id or owner is never found. */
int tpu_cube_view_find(const struct tpu_cube_view *view, const char *id);
int tpu_cube_view_find_owner(const struct tpu_cube_view *view, const char *owner);

/* Whether it lists every partition, or says why not. */
bool tpu_cube_view_is_whole(const struct tpu_cube_view *view);
/* True of a partition and itself, too. */
bool tpu_cube_view_contains(const struct tpu_cube_view *view, int outer, int inner);

struct tpu_slice_view tpu_multi_mig_parse(const struct json_object *multi_mig);

/* Whether its cubes are or may be joined, so that one must leave before the others can. */
bool tpu_multi_mig_is_wired(const struct json_object *multi_mig);

/* The id of the VM's partition of that shape, or "". */
const char *tpu_instance_partition(const struct json_object *instance, struct tpu_shape shape);

/* Where the VM is: level is "block" or "subblock". */
const char *tpu_instance_location(const struct json_object *instance, const char *level);

/* unhealthy: what its one-host partition says. */
enum tpu_host_state tpu_instance_state(const struct json_object *instance, bool unhealthy);

/* The start of announced maintenance, or 0. */
time_t tpu_instance_maintenance(const struct json_object *instance);

/* When the VM will be stopped by plan, or 0. */
time_t tpu_instance_end(const struct json_object *instance);
