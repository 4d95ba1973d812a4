/*
 * The pods, cubes and hosts of a cluster; read-only once built.
 *
 * A host's id is 16 times its cube's index plus its place in the cube's tree, so a set of hosts is
 * one 16-bit mask per cube and a tree node is an aligned run of 1, 2, 4, 8 or 16 bits. Ids hold
 * only within one inventory: whatever is stored uses names.
 */
#pragma once

#include <time.h>

#include "lib/model/inventory/fabrics.h"
#include "lib/model/shape/shape.h"

#define TPU_NO_HOST UINT32_MAX
#define TPU_MAX_CUBES 16384
#define TPU_MAX_POD_CUBES 256 /* unless the pod is static */

struct tpu_host {
	char *name;     /* Slurm's; NULL for an id that no host has */
	char *instance; /* the fabric's */
};

/*
 * In a static pod "cubes" are only storage for host ids, named after the first slice in them. A
 * fixed slice of more than 8 hosts starts a cube; a smaller one shares a cube only with slices of
 * its size, Spot setting and end time.
 */
struct tpu_cube {
	char *name;
	char *instance_group;
	uint32_t pod;
	uint16_t present; /* the places that have a host */
	bool spot;        /* its own setting, or its pod's */
	time_t end_time;  /* the earlier of its own and its pod's; 0 for none */
};

/* A slice whose shape was fixed at creation. Its host ids are consecutive. */
struct tpu_fixed_slice {
	char *name;
	struct tpu_shape shape;
	bool twisted;
	uint32_t first_host;
	uint32_t n_hosts;
};

/* A pod's cubes are consecutive, in the order of the file; so are its fixed slices. */
struct tpu_pod {
	char *name;
	const struct tpu_generation *generation;
	enum tpu_fabric_kind fabric;
	char *project; /* its own setting or the cluster's; may be NULL */
	char *zone;
	uint32_t chips_per_host; /* 4, or 1 or 8 in a static pod of single-host machines */
	uint32_t max_cubes; /* of one slice: the least of MaxCubes, n_cubes and the generation's */
	uint32_t max_cubes_setting; /* 0 if MaxCubes is not set */
	bool spot;                  /* these two as on its own line; a cube's include them */
	time_t end_time;
	uint32_t first_cube;
	uint32_t n_cubes;
	uint32_t first_fixed;
	uint32_t n_fixed;
};

struct tpu_inventory {
	struct tpu_pod *pods;
	uint32_t n_pods;
	struct tpu_cube *cubes;
	uint32_t n_cubes;
	struct tpu_fixed_slice *fixed;
	uint32_t n_fixed;
	struct tpu_host *hosts; /* 16 * n_cubes */
	uint32_t *hosts_by_name;
	uint32_t n_named_hosts;
};

/* TPU_NO_HOST or NULL if there is none of that name. */
uint32_t tpu_inventory_host(const struct tpu_inventory *inventory, const char *name);
const struct tpu_cube *tpu_inventory_cube(const struct tpu_inventory *inventory, const char *name);
const struct tpu_pod *tpu_inventory_pod(const struct tpu_inventory *inventory, const char *name);

/* host is a valid id. */
const struct tpu_pod *tpu_inventory_pod_of(const struct tpu_inventory *inventory, uint32_t host);

/* The fixed slice that host belongs to, or NULL. */
const struct tpu_fixed_slice *tpu_inventory_fixed_slice(const struct tpu_inventory *inventory,
							uint32_t host);

/* Whether the hosts, given in tree order, are exactly one legal slice of that shape. */
enum tpu_status tpu_inventory_check_slice(const struct tpu_inventory *inventory,
					  struct tpu_shape shape, const uint32_t *hosts,
					  size_t n_hosts, struct tpu_error *err);

void tpu_inventory_clear(struct tpu_inventory *inventory);
