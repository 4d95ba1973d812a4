#include "lib/model/shape/generation.h"

#include <stdio.h>
#include <strings.h>

#include "lib/base/error.h"

static const struct tpu_generation generations[] = {
	{
		.name = "tpu7x",
		.type_prefix = "tpu7x",
		.n_axes = 3,
		.type_units_per_chip = 2,
		.max_chips = 9216,
		.ici_resiliency = true,
		.chiplets = 2,
		.pci_device = 0x0076,
		.vfio = true,
	},
	{
		.name = "v6e",
		.type_prefix = "v6e",
		.n_axes = 2,
		.type_units_per_chip = 1,
		.max_chips = 256,
		.flat_sizes = 1 | 4 | 8 | 16 | 32 | 64 | 128 | 256,
		.chiplets = 1,
		.pci_device = 0x006f,
		.vfio = true,
	},
	{
		.name = "v5p",
		.type_prefix = "v5p",
		.n_axes = 3,
		.type_units_per_chip = 2,
		.max_chips = 6144, /* 96 of a pod's 140 cubes */
		.ici_resiliency = true,
		.chiplets = 1,
		.pci_device = 0x0062,
		.vfio = true,
	},
	{
		.name = "v5e",
		.type_prefix = "v5litepod",
		.n_axes = 2,
		.type_units_per_chip = 1,
		.max_chips = 256,
		.flat_sizes = 1 | 4 | 8 | 16 | 32 | 64 | 128 | 256,
		.chiplets = 1,
		.pci_device = 0x0063,
		.vfio = true,
	},
	{
		.name = "v4",
		.type_prefix = "v4",
		.n_axes = 3,
		.type_units_per_chip = 2,
		.max_chips = 4096,
		.ici_resiliency = true,
		.chiplets = 1,
		.pci_device = 0x005e,
	},
	{
		.name = "v3",
		.type_prefix = "v3",
		.n_axes = 2,
		.type_units_per_chip = 2,
		.max_chips = 1024,
		.flat_sizes = 4 | 16 | 32 | 64 | 128 | 256 | 512 | 1024,
		.static_only = true,
		.chiplets = 1,
		.pci_device = 0x0027,
	},
	{
		.name = "v2",
		.type_prefix = "v2",
		.n_axes = 2,
		.type_units_per_chip = 2,
		.max_chips = 256,
		.flat_sizes = 4 | 16 | 32 | 64 | 128 | 256,
		.static_only = true,
		.chiplets = 1,
		.pci_device = 0x0027,
	},
};

const struct tpu_generation *tpu_generation_find(const char *name)
{
	for (size_t i = 0; i < TPU_COUNT(generations); i++) {
		if (strcasecmp(name, generations[i].name) == 0 ||
		    strcasecmp(name, generations[i].type_prefix) == 0)
			return &generations[i];
	}
	return NULL;
}

const struct tpu_generation *tpu_generation_at(size_t index)
{
	return index < TPU_COUNT(generations) ? &generations[index] : NULL;
}

struct tpu_generation_list tpu_generation_names(void)
{
	struct tpu_generation_list list;
	size_t length = 0;

	for (size_t i = 0; i < TPU_COUNT(generations) && length < sizeof(list.text); i++)
		length += (size_t)snprintf(list.text + length, sizeof(list.text) - length, "%s%s",
					   i ? ", " : "", generations[i].name);
	return list;
}
