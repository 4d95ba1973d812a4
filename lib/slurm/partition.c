#include "lib/slurm/partition.h"

#include <string.h>

#include "lib/slurm/controller.h"
#include "lib/slurm/rpc.h"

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

enum tpu_status tpu_partitions_hosts(const char *names, struct tpu_text *hosts,
				     struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);
	partition_info_msg_t *all = NULL;

	if (status == TPU_OK)
		status = tpu_rpc_status(slurm_load_partitions(0, &all, SHOW_ALL | SHOW_LOCAL), err,
					"read the partitions");
	if (status != TPU_OK)
		return status;
	for (uint32_t i = 0; i < all->record_count; i++) {
		const partition_info_t *partition = &all->partition_array[i];

		if (partition->nodes && is_listed(names, partition->name))
			tpu_text_printf(hosts, "%s%s", hosts->length ? "," : "", partition->nodes);
	}
	slurm_free_partition_info_msg(all);
	return hosts->failed ? tpu_fail_no_memory(err) : TPU_OK;
}
