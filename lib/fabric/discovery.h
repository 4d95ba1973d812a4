/* The hosts that a fabric knows of, before they are sorted into pods, cubes and tree order. */
#pragma once

#include "lib/model/inventory/inventory.h"

/* The partitions below a cube have 8, 4, 2 and 1 hosts. */
#define TPU_TREE_LEVELS 4

struct tpu_found_host {
	char instance[254];
	char group[64]; /* names its cube: an instance group or a node pool */
	uint64_t block; /* tpu_hash of the id that the cubes of one pod share */
	uint64_t partitions[TPU_TREE_LEVELS]; /* tpu_hash of their ids, largest first */
	const struct tpu_generation *generation;
	bool spot;
	time_t end_time; /* 0 for none */
};

/* Set the first three members and zero the rest. */
struct tpu_discovery {
	const char *project;
	const char *zone;
	void (*progress)(size_t n_hosts); /* may be NULL */

	struct tpu_found_host *hosts;
	size_t n_hosts;
	size_t capacity;
};

/* The shape of a partition, by its index in tpu_found_host.partitions. */
struct tpu_shape tpu_partition_shape(const struct tpu_generation *generation, unsigned level);

/* NULL unless tpuslice.conf defines it. */
const struct tpu_generation *tpu_site_generation(const char *name);
/* From a machine type, such as "tpu7x-standard-4t". NULL unless its hosts form cubes. */
const struct tpu_generation *tpu_generation_of_machine(const char *machine_type);

/* Whether a discovery by this back end, in its project and zone, would list the pod's hosts. */
bool tpu_discovery_covers(const struct tpu_discovery *discovery, enum tpu_fabric_kind kind,
			  const struct tpu_pod *pod);

/* Copies host and reports progress. */
void tpu_discovery_add(struct tpu_discovery *discovery, const struct tpu_found_host *host);
void tpu_discovery_clear(struct tpu_discovery *discovery);
