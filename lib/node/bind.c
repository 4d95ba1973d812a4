/* Keeps a task near its chips, within what Slurm has given it. */
#include "lib/node/chips.h"

#include <errno.h>
#include <string.h>

/* The caller frees both sets. */
struct vicinity {
	hwloc_cpuset_t cpus;
	hwloc_nodeset_t memory;
};

static void find_vicinity(const struct tpu_chips *chips, uint32_t first_function,
			  uint32_t n_functions, struct vicinity *vicinity)
{
	vicinity->cpus = tpu_allocated(hwloc_bitmap_alloc());
	vicinity->memory = tpu_allocated(hwloc_bitmap_alloc());
	for (uint32_t i = first_function; i < first_function + n_functions; i++) {
		hwloc_obj_t place =
			hwloc_get_non_io_ancestor_obj(chips->topology, chips->functions[i].object);

		if (hwloc_bitmap_or(vicinity->cpus, vicinity->cpus, place->cpuset) ||
		    hwloc_bitmap_or(vicinity->memory, vicinity->memory, place->nodeset))
			tpu_out_of_memory();
	}
}

static enum tpu_status narrow(hwloc_topology_t topology, const struct vicinity *vicinity,
			      bool with_memory, struct tpu_error *err)
{
	hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
	bool failed = !cpus || hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD) ||
		      hwloc_bitmap_and(cpus, cpus, vicinity->cpus);

	if (!failed && !hwloc_bitmap_iszero(cpus)) {
		failed = hwloc_set_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD);
		/*
		 * Not strict, so that a full node spills over instead of killing the task. It fails
		 * if the job's cgroup has none of that memory, which is then Slurm's decision.
		 */
		if (!failed && with_memory)
			hwloc_set_membind(topology, vicinity->memory, HWLOC_MEMBIND_BIND,
					  HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET);
	}
	if (failed)
		tpu_error_set(err, TPU_IO, "cannot set the CPU affinity: %s", strerror(errno));
	hwloc_bitmap_free(cpus);
	return failed ? TPU_IO : TPU_OK;
}

enum tpu_status tpu_chips_bind(const struct tpu_chips *chips, uint32_t first_chip, uint32_t n_chips,
			       bool with_memory, struct tpu_error *err)
{
	uint32_t per_chip = chips->generation->chiplets;
	struct vicinity vicinity;
	enum tpu_status status;

	if ((first_chip + n_chips) * per_chip > chips->n_functions)
		return tpu_fail(err, TPU_HARDWARE, "chip %u is not on the PCI bus",
				first_chip + n_chips - 1);
	find_vicinity(chips, first_chip * per_chip, n_chips * per_chip, &vicinity);
	status = narrow(chips->topology, &vicinity, with_memory, err);
	hwloc_bitmap_free(vicinity.cpus);
	hwloc_bitmap_free(vicinity.memory);
	return status;
}
