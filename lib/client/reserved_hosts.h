/* The TPU hosts that each of Slurm's reservations holds. */
#pragma once

#include "lib/model/inventory/inventory.h"

/* hosts has a mask for each cube. Reservations for maintenance are passed over. */
enum tpu_status tpu_reservations_for_each(const struct tpu_inventory *inventory,
					  void (*visit)(const char *name, const uint16_t *hosts,
							void *context),
					  void *context, struct tpu_error *err);
