/* Slurm's reservations, as far as the caller may see them. */
#pragma once

#include "lib/base/text.h"
#include "lib/model/inventory/inventory.h"

struct tpu_reservation {
	char *name;
	uint16_t *hosts; /* its TPU hosts, as a mask for each cube */
	time_t start;
	time_t end;
	bool is_flexible; /* its jobs may also run elsewhere, and at other times */
};

struct tpu_reservations {
	struct tpu_reservation *items;
	size_t count;
};

/* The caller clears reservations, whatever the result. */
enum tpu_status tpu_reservations_load(const struct tpu_inventory *inventory,
				      struct tpu_reservations *reservations, struct tpu_error *err);
void tpu_reservations_clear(struct tpu_reservations *reservations);

/* NULL if there is none. */
const struct tpu_reservation *tpu_reservations_find(const struct tpu_reservations *reservations,
						    const char *name);
