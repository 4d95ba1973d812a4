#include "lib/client/reservation.h"

#include <stdlib.h>
#include <string.h>

#include "lib/client/controller.h"
#include "lib/client/rpc.h"
#include "lib/policy/placement/grant.h"

enum tpu_status tpu_reservations_load(const struct tpu_inventory *inventory,
				      struct tpu_reservations *reservations, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);
	reserve_info_msg_t *all = NULL;

	*reservations = (struct tpu_reservations){ 0 };
	if (status == TPU_OK)
		status = tpu_rpc_status(slurm_load_reservations(0, &all), err,
					"read the reservations");
	if (status != TPU_OK || !all)
		return status;
	reservations->items = tpu_alloc(all->record_count, sizeof(*reservations->items));
	for (uint32_t i = 0; status == TPU_OK && i < all->record_count; i++) {
		const reserve_info_t *info = &all->reservation_array[i];
		uint16_t *hosts = tpu_alloc(inventory->n_cubes, sizeof(*hosts));

		reservations->items[reservations->count++] = (struct tpu_reservation){
			tpu_rpc_copy(info->name), hosts, info->start_time, info->end_time,
			info->flags & (RESERVE_FLAG_FLEX | RESERVE_FLAG_ANY_NODES)
		};
		if (info->node_list && *info->node_list)
			status = tpu_hosts_add_list(inventory, info->node_list, hosts, err);
	}
	slurm_free_reservation_info_msg(all);
	return status;
}

void tpu_reservations_clear(struct tpu_reservations *reservations)
{
	for (size_t i = 0; i < reservations->count; i++) {
		free(reservations->items[i].name);
		free(reservations->items[i].hosts);
	}
	free(reservations->items);
	*reservations = (struct tpu_reservations){ 0 };
}

const struct tpu_reservation *tpu_reservations_find(const struct tpu_reservations *reservations,
						    const char *name)
{
	for (size_t i = 0; i < reservations->count; i++)
		if (strcmp(reservations->items[i].name, name) == 0)
			return &reservations->items[i];
	return NULL;
}
