#include "lib/model/shape/generation.h"

#include <stdio.h>
#include <strings.h>

#include "lib/base/text.h"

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

static struct {
	struct tpu_generation generation;
	char name[TPU_MAX_GENERATION_NAME + 1];
} of_site[TPU_MAX_SITE_GENERATIONS];
static size_t n_of_site;

const struct tpu_generation *tpu_generation_find(const char *name)
{
	const struct tpu_generation *each;

	for (size_t i = 0; (each = tpu_generation_at(i)); i++) {
		if (strcasecmp(name, each->name) == 0 || strcasecmp(name, each->type_prefix) == 0)
			break;
	}
	return each;
}

struct tpu_generation *tpu_generation_define(const char *name, const struct tpu_generation *like)
{
	struct tpu_generation *generation;
	size_t i = 0;

	while (i < n_of_site && strcasecmp(name, of_site[i].name) != 0)
		i++;
	if (i == TPU_COUNT(of_site))
		return NULL;
	tpu_copy(of_site[i].name, sizeof(of_site[i].name), name);
	generation = &of_site[i].generation;
	*generation = *like;
	generation->name = generation->type_prefix = of_site[i].name;
	generation->like = like;
	n_of_site += i == n_of_site;
	return generation;
}

const struct tpu_generation *tpu_generation_at(size_t index)
{
	if (index < TPU_COUNT(generations))
		return &generations[index];
	index -= TPU_COUNT(generations);
	return index < n_of_site ? &of_site[index].generation : NULL;
}

struct tpu_generation_list tpu_generation_names(void)
{
	const struct tpu_generation *each;
	struct tpu_generation_list list = { "" };
	size_t length = 0;

	for (size_t i = 0; (each = tpu_generation_at(i)) && length < sizeof(list.text); i++)
		length += (size_t)snprintf(list.text + length, sizeof(list.text) - length, "%s%s",
					   i ? ", " : "", each->name);
	return list;
}
