/* The TPU chips of this machine, as hwloc finds them on the PCI bus. */
#pragma once

#include <hwloc.h>

#include "lib/base/error.h"
#include "lib/model/shape/generation.h"

#define TPU_MAX_HOST_FUNCTIONS 16

/* A chip has one PCI function for each chiplet. */
struct tpu_function {
	char address[24]; /* "0000:00:04.0" */
	char driver[32];  /* "" if none is bound */
	char file[24];    /* under the device root: "vfio/7"; "" if it has no IOMMU group */
	uint32_t group;
	uint32_t chip_rank; /* sorts the chips into the runtime's order */
	hwloc_obj_t object;
};

struct tpu_chips {
	const struct tpu_generation *generation;
	hwloc_topology_t topology;
	struct tpu_function functions[TPU_MAX_HOST_FUNCTIONS]; /* chip by chip */
	uint32_t n_functions;
};

/*
 * sysfs_root is the directory that holds sys. Steers hwloc through the environment, so the process
 * must have a single thread. Finding nothing is no error. Clear chips after TPU_OK.
 */
enum tpu_status tpu_chips_find(const char *sysfs_root, const struct tpu_generation *generation,
			       struct tpu_chips *chips, struct tpu_error *err);
void tpu_chips_clear(struct tpu_chips *chips);

/* TPU_HARDWARE unless all n_chips are there, each with its driver and its device files. */
enum tpu_status tpu_chips_check(const struct tpu_chips *chips, uint32_t n_chips,
				const char *device_root, struct tpu_error *err);

/*
 * Narrows this process to the CPUs next to some chips and, if asked, has it prefer their memory.
 * It never gains a CPU: if it has none of those, it stays as it is.
 */
enum tpu_status tpu_chips_bind(const struct tpu_chips *chips, uint32_t first_chip, uint32_t n_chips,
			       bool with_memory, struct tpu_error *err);
