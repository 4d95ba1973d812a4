#include "lib/client/partition.h"

#include <stdlib.h>
#include <string.h>

#include "lib/client/controller.h"
#include "lib/client/rpc.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/policy/placement/grant.h"

static enum tpu_status load(uint16_t show, partition_info_msg_t **all, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);

	if (status != TPU_OK)
		return status;
	return tpu_rpc_status(slurm_load_partitions(0, all, show | SHOW_LOCAL), err,
			      "read the partitions");
}

enum tpu_status tpu_slurm_partitions_load(const struct tpu_inventory *inventory,
					  struct tpu_slurm_partitions *partitions,
					  struct tpu_error *err)
{
	partition_info_msg_t *all = NULL;
	enum tpu_status status = load(SHOW_ALL, &all, err);

	*partitions = (struct tpu_slurm_partitions){ 0 };
	if (status != TPU_OK)
		return status;
	partitions->items = tpu_alloc(all->record_count, sizeof(*partitions->items));
	for (uint32_t i = 0; status == TPU_OK && i < all->record_count; i++) {
		const partition_info_t *info = &all->partition_array[i];
		uint32_t minutes =
			info->default_time != NO_VAL ? info->default_time : info->max_time;
		uint16_t *hosts = tpu_alloc(inventory->n_cubes, sizeof(*hosts));

		partitions->items[partitions->count++] =
			(struct tpu_slurm_partition){ tpu_strdup(info->name), hosts,
						      info->priority_tier,
						      minutes < NO_VAL ? minutes : 0 };
		if (info->nodes && *info->nodes)
			status = tpu_hosts_add_list(inventory, info->nodes, hosts, err);
	}
	slurm_free_partition_info_msg(all);
	return status;
}

void tpu_slurm_partitions_clear(struct tpu_slurm_partitions *partitions)
{
	for (size_t i = 0; i < partitions->count; i++) {
		free(partitions->items[i].name);
		free(partitions->items[i].hosts);
	}
	free(partitions->items);
	*partitions = (struct tpu_slurm_partitions){ 0 };
}

static bool lacks_tpus(const partition_info_t *partition, const struct tpu_inventory *inventory)
{
	struct tpu_names hosts = { 0 };
	bool lacks = partition->nodes &&
		     !tpu_hostlist_expand(partition->nodes, partition->total_nodes, &hosts, NULL) &&
		     hosts.count;

	for (size_t i = 0; lacks && i < hosts.count; i++)
		lacks = tpu_inventory_host(inventory, hosts.items[i]) == TPU_NO_HOST;
	tpu_names_clear(&hosts);
	return lacks;
}

enum tpu_status tpu_partition_without_tpus(const struct tpu_inventory *inventory, char **name,
					   struct tpu_error *err)
{
	partition_info_msg_t *all = NULL;
	enum tpu_status status = load(0, &all, err);
	const char *best = NULL;

	*name = NULL;
	if (status != TPU_OK)
		return status;
	for (uint32_t i = 0; i < all->record_count; i++) {
		const partition_info_t *partition = &all->partition_array[i];

		if ((!best || partition->flags & PART_FLAG_DEFAULT) &&
		    partition->state_up == PARTITION_UP && lacks_tpus(partition, inventory))
			best = partition->name;
	}
	if (best)
		*name = tpu_strdup(best);
	slurm_free_partition_info_msg(all);
	return status;
}

enum tpu_status tpu_partitions_max_minutes(const char *names, uint32_t *minutes,
					   struct tpu_error *err)
{
	partition_info_msg_t *all = NULL;
	enum tpu_status status = load(SHOW_ALL, &all, err);
	uint32_t longest = 0;
	char *list;

	if (status != TPU_OK)
		return status;
	list = tpu_format(",%s,", names);
	for (uint32_t i = 0; i < all->record_count; i++) {
		char *name = tpu_format(",%s,", all->partition_array[i].name);

		if (strstr(list, name) && all->partition_array[i].max_time > longest)
			longest = all->partition_array[i].max_time;
		free(name);
	}
	*minutes = longest < NO_VAL ? longest : 0;
	free(list);
	slurm_free_partition_info_msg(all);
	return TPU_OK;
}
