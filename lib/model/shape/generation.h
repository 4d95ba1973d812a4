/* What each TPU generation looks like. None ever moves or goes, so pointers compare by address. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TPU_CUBE_HOSTS 16
#define TPU_HOST_CHIPS 4 /* on every machine type that can be part of a multi-host slice */
#define TPU_MAX_SITE_GENERATIONS 16
#define TPU_MAX_GENERATION_NAME 15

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
	const struct tpu_generation *like; /* what a site derived it from; NULL if built in */
};

/* By name or type prefix, in any case. NULL if unknown. */
const struct tpu_generation *tpu_generation_find(const char *name);

/*
 * Makes name a copy of like, for the caller to adjust; an earlier definition is overwritten. No
 * other thread may use a generation meanwhile. NULL if there is no room.
 */
struct tpu_generation *tpu_generation_define(const char *name, const struct tpu_generation *like);

/* The built-in ones, newest first, and then the site's. NULL past the last. */
const struct tpu_generation *tpu_generation_at(size_t index);

/* "tpu7x, v6e, ..." for messages. */
struct tpu_generation_list {
	char text[160];
};

struct tpu_generation_list tpu_generation_names(void);
