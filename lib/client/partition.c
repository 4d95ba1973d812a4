#include "lib/client/partition.h"

#include <string.h>

#include "lib/client/controller.h"
#include "lib/client/rpc.h"
#include "lib/model/inventory/hostlist.h"

static bool is_listed(const char *names, const char *name)
{
	while (*names) {
		size_t length = strcspn(names, ",");

		if (length == strlen(name) && strncmp(names, name, length) == 0)
			return true;
		names += length + (names[length] == ',');
	}
	return false;
}

static enum tpu_status load(uint16_t show, partition_info_msg_t **all, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);

	if (status != TPU_OK)
		return status;
	return tpu_rpc_status(slurm_load_partitions(0, all, show | SHOW_LOCAL), err,
			      "read the partitions");
}

enum tpu_status tpu_partitions_hosts(const char *names, struct tpu_text *hosts,
				     struct tpu_error *err)
{
	partition_info_msg_t *all = NULL;
	enum tpu_status status = load(SHOW_ALL, &all, err);

	if (status != TPU_OK)
		return status;
	for (uint32_t i = 0; i < all->record_count; i++) {
		const partition_info_t *partition = &all->partition_array[i];

		if (partition->nodes && is_listed(names, partition->name))
			tpu_text_printf(hosts, "%s%s", hosts->length ? "," : "", partition->nodes);
	}
	slurm_free_partition_info_msg(all);
	return TPU_OK;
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
