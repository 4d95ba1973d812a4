/* What each TPU generation looks like. One static table; pointers into it compare by address. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TPU_CUBE_HOSTS 16
#define TPU_HOST_CHIPS 4 /* on every machine type that can be part of a multi-host slice */

struct tpu_generation {
	const char *name;        /* "v5e" */
	const char *type_prefix; /* "v5litepod" */
	uint32_t n_axes; /* 3: any cubes of a pod join optically; 2: only aligned neighbours */
	uint32_t type_units_per_chip; /* the number in an accelerator type is chips times this */
	uint32_t max_chips;           /* of one slice */
	uint32_t flat_sizes; /* 2D: the legal chip counts, all powers of two, or-ed together */
	bool static_only;    /* no fabric forms its slices at run time */
	bool ici_resiliency; /* the runtime can route round a broken optical link */
	uint32_t chiplets;   /* of a chip; each is a PCI function and may have its own process */
	uint16_t pci_device;
	bool vfio; /* its device files are /dev/vfio/GROUP, not /dev/accelN */
};

/* By name or type prefix, in any case. NULL if unknown. */
const struct tpu_generation *tpu_generation_find(const char *name);

/* Newest first. NULL past the last. */
const struct tpu_generation *tpu_generation_at(size_t index);

/* "tpu7x, v6e, ..." for messages. */
struct tpu_generation_list {
	char text[80];
};

struct tpu_generation_list tpu_generation_names(void);
