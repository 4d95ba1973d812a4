#include "lib/client/reserved_hosts.h"

#include "lib/client/controller.h"
#include "lib/client/rpc.h"
#include "lib/policy/placement/grant.h"

enum tpu_status tpu_reservations_for_each(const struct tpu_inventory *inventory,
					  void (*visit)(const char *name, const uint16_t *hosts,
							void *context),
					  void *context, struct tpu_error *err)
{
	reserve_info_msg_t *all = NULL;
	enum tpu_status status = tpu_slurm_init(err);

	if (status == TPU_OK)
		status = tpu_rpc_status(slurm_load_reservations(0, &all), err,
					"read the reservations");
	for (uint32_t i = 0; status == TPU_OK && i < all->record_count; i++) {
		const reserve_info_t *info = &all->reservation_array[i];
		uint16_t *hosts;

		if (!info->node_list || !*info->node_list || info->flags & RESERVE_FLAG_MAINT)
			continue;
		hosts = tpu_alloc(inventory->n_cubes, sizeof(*hosts));
		status = tpu_hosts_add_list(inventory, info->node_list, hosts, err);
		if (status == TPU_OK)
			visit(info->name, hosts, context);
		free(hosts);
	}
	slurm_free_reservation_info_msg(all);
	return status;
}
