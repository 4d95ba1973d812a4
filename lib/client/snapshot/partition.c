#include "lib/client/snapshot/partition.h"

#include <stdlib.h>

#include "lib/model/inventory/hostlist.h"

struct tpu_partition tpu_partition_of(const struct tpu_snapshot *snapshot, uint32_t first_host,
				      uint32_t n_hosts)
{
	const struct tpu_host_view *hosts = &snapshot->hosts[first_host];
	struct tpu_partition partition = {
		.first_host = first_host,
		.n_hosts = n_hosts,
		.use = hosts->use,
		.warm = true,
		.job = hosts->job,
	};

	if (n_hosts >= TPU_CUBE_HOSTS &&
	    snapshot->board->cubes[first_host / TPU_CUBE_HOSTS].degraded)
		partition.health = TPU_HEALTH_REROUTED;
	for (uint32_t i = 0; i < n_hosts; i++) {
		partition.warm &= hosts[i].warm;
		if (hosts[i].health > partition.health)
			partition.health = hosts[i].health;
		if (hosts[i].use != hosts->use || hosts[i].job != hosts->job) {
			partition.use = TPU_USE_MIXED;
			partition.job = NULL;
		}
	}
	return partition;
}

static size_t fixed_partitions(const struct tpu_snapshot *snapshot, uint32_t cube,
			       struct tpu_partition *partitions)
{
	uint32_t host = cube * TPU_CUBE_HOSTS;
	const struct tpu_fixed_slice *slice;
	size_t count = 0;

	while (host / TPU_CUBE_HOSTS == cube &&
	       (slice = tpu_inventory_fixed_slice(&snapshot->config->inventory, host))) {
		partitions[count] = tpu_partition_of(snapshot, slice->first_host, slice->n_hosts);
		partitions[count++].shape = slice->shape;
		host = slice->first_host + slice->n_hosts;
	}
	return count;
}

size_t tpu_cube_partitions(const struct tpu_snapshot *snapshot, uint32_t cube,
			   struct tpu_partition partitions[TPU_MAX_PARTITIONS])
{
	uint32_t first_host = cube * TPU_CUBE_HOSTS;
	const struct tpu_pod *pod = tpu_inventory_pod_of(&snapshot->config->inventory, first_host);
	size_t count = 0;

	if (pod->fabric == TPU_FABRIC_STATIC)
		return fixed_partitions(snapshot, cube, partitions);
	for (uint32_t size = TPU_CUBE_HOSTS; size; size /= 2) {
		struct tpu_shape shape =
			tpu_shape_near_chips(pod->generation, size * TPU_HOST_CHIPS);

		for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place += size) {
			partitions[count] = tpu_partition_of(snapshot, first_host + place, size);
			partitions[count++].shape = shape;
		}
	}
	return count;
}

char *tpu_partition_hosts(const struct tpu_snapshot *snapshot,
			  const struct tpu_partition *partition)
{
	const struct tpu_host *hosts = &snapshot->config->inventory.hosts[partition->first_host];
	const char **names = tpu_alloc(partition->n_hosts, sizeof(*names));
	char *hostlist;

	for (uint32_t i = 0; i < partition->n_hosts; i++)
		names[i] = hosts[i].name ? hosts[i].name : "-";
	hostlist = tpu_hostlist_compress(names, partition->n_hosts);
	free(names);
	return hostlist;
}

const char *tpu_partition_reason(const struct tpu_snapshot *snapshot,
				 const struct tpu_partition *partition)
{
	for (uint32_t i = 0; i < partition->n_hosts; i++) {
		const struct tpu_host_view *host = &snapshot->hosts[partition->first_host + i];

		if (host->node && host->health == partition->health)
			return host->node->reason;
	}
	return "";
}

const char *tpu_partition_use_name(const struct tpu_partition *partition)
{
	return partition->warm ? "warm" : tpu_use_names[partition->use];
}
