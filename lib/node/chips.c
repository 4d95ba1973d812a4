#include "lib/node/chips.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/text.h"

/* Its network cards and disks have the same vendor id. */
#define GOOGLE_VENDOR_ID 0x1ae0
#define VFIO_DRIVER "vfio-pci"

/* Caches and cores take most of the time of a full discovery, and nothing here needs them. */
static int load_topology(const char *sysfs_root, hwloc_topology_t *topology)
{
	unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED;

#if HWLOC_API_VERSION >= 0x00020800
	flags |= HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
		 HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
#endif
	/* Without HWLOC_THISSYSTEM, binding does nothing under another root. */
	if (setenv("HWLOC_FSROOT", sysfs_root, 1) || setenv("HWLOC_THISSYSTEM", "1", 1) ||
	    setenv("HWLOC_COMPONENTS", "linux,stop", 1) || setenv("HWLOC_PLUGINS_PATH", "", 1) ||
	    hwloc_topology_init(topology))
		return -1;
	hwloc_topology_set_all_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_NONE);
	hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_GROUP,
				       HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
	hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
	return hwloc_topology_set_flags(*topology, flags) || hwloc_topology_load(*topology);
}

/* The last part of where one of a function's links leads; "" if there is no such link. */
static void read_link(const char *sysfs_root, const char *address, const char *link, char *name,
		      size_t size)
{
	char target[PATH_MAX] = "";
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/sys/bus/pci/devices/%s/%s", sysfs_root, address, link);
	if (readlink(path, target, sizeof(target) - 1) < 0)
		target[0] = '\0';
	tpu_copy(name, size, basename(target));
}

static void add_function(struct tpu_chips *chips, const char *sysfs_root, hwloc_obj_t object)
{
	struct tpu_function *function = &chips->functions[chips->n_functions++];
	const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;
	char group[16];
	uint64_t number;

	function->object = object;
	snprintf(function->address, sizeof(function->address), "%04x:%02x:%02x.%x", pci->domain,
		 pci->bus, pci->dev, pci->func);
	read_link(sysfs_root, function->address, "driver", function->driver,
		  sizeof(function->driver));
	read_link(sysfs_root, function->address, "iommu_group", group, sizeof(group));
	if (chips->generation->vfio && tpu_parse_number(group, UINT32_MAX, &number)) {
		function->group = (uint32_t)number;
		snprintf(function->file, sizeof(function->file), "vfio/%u", function->group);
	}
}

static bool same_chip(const struct tpu_function *a, const struct tpu_function *b)
{
	return strncmp(a->address, b->address, strcspn(a->address, ".")) == 0;
}

static int compare_functions(const void *left, const void *right)
{
	const struct tpu_function *a = left;
	const struct tpu_function *b = right;

	if (a->chip_rank != b->chip_rank)
		return a->chip_rank < b->chip_rank ? -1 : 1;
	return strcmp(a->address, b->address);
}

/* The runtime numbers chips by their lowest IOMMU group or, without VFIO, as the driver does. */
static void put_in_order(struct tpu_chips *chips)
{
	struct tpu_function *end = chips->functions + chips->n_functions;

	for (struct tpu_function *function = chips->functions; function < end; function++) {
		function->chip_rank = function->group;
		for (const struct tpu_function *other = chips->functions; other < end; other++) {
			if (same_chip(function, other) && other->group < function->chip_rank)
				function->chip_rank = other->group;
		}
	}
	qsort(chips->functions, chips->n_functions, sizeof(*end), compare_functions);
	for (uint32_t i = 0; !chips->generation->vfio && i < chips->n_functions; i++)
		snprintf(chips->functions[i].file, sizeof(end->file), "accel%u", i);
}

enum tpu_status tpu_chips_find(const char *sysfs_root, const struct tpu_generation *generation,
			       struct tpu_chips *chips, struct tpu_error *err)
{
	hwloc_obj_t object = NULL;

	*chips = (struct tpu_chips){ .generation = generation };
	/* hwloc would go on with a made-up machine. */
	if (access(sysfs_root, X_OK) || load_topology(sysfs_root, &chips->topology)) {
		tpu_error_set(err, TPU_IO, "cannot read the hardware under %s: %s", sysfs_root,
			      strerror(errno));
		tpu_chips_clear(chips);
		return TPU_IO;
	}
	while (chips->n_functions < TPU_MAX_HOST_FUNCTIONS &&
	       (object = hwloc_get_next_pcidev(chips->topology, object))) {
		if (object->attr->pcidev.vendor_id == GOOGLE_VENDOR_ID &&
		    object->attr->pcidev.device_id == generation->pci_device)
			add_function(chips, sysfs_root, object);
	}
	put_in_order(chips);
	return TPU_OK;
}

void tpu_chips_clear(struct tpu_chips *chips)
{
	if (chips->topology)
		hwloc_topology_destroy(chips->topology);
	*chips = (struct tpu_chips){ 0 };
}

static enum tpu_status check_function(const struct tpu_function *function, bool vfio,
				      const char *device_root, struct tpu_error *err)
{
	char path[PATH_MAX];

	if (!*function->driver)
		return tpu_fail(err, TPU_HARDWARE, "the chip at %s has no driver bound",
				function->address);
	if (vfio && strcmp(function->driver, VFIO_DRIVER) != 0)
		return tpu_fail(err, TPU_HARDWARE,
				"the chip at %s is bound to %s, not " VFIO_DRIVER,
				function->address, function->driver);
	if (!*function->file)
		return tpu_fail(err, TPU_HARDWARE, "the chip at %s has no IOMMU group",
				function->address);
	snprintf(path, sizeof(path), "%s/%s", device_root, function->file);
	if (access(path, F_OK))
		return tpu_fail(err, TPU_HARDWARE, "the chip at %s has no device file %s",
				function->address, path);
	return TPU_OK;
}

enum tpu_status tpu_chips_check(const struct tpu_chips *chips, uint32_t n_chips,
				const char *device_root, struct tpu_error *err)
{
	const struct tpu_generation *generation = chips->generation;

	if (chips->n_functions != n_chips * generation->chiplets)
		return tpu_fail(err, TPU_HARDWARE, "the PCI bus has %g %s chips, not %u",
				(double)chips->n_functions / generation->chiplets, generation->name,
				n_chips);
	for (uint32_t i = 0; i < chips->n_functions; i++) {
		if (check_function(&chips->functions[i], generation->vfio, device_root, err))
			return TPU_HARDWARE;
	}
	return TPU_OK;
}
