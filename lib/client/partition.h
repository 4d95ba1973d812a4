/* Slurm's partitions. */
#pragma once

#include "lib/base/text.h"
#include "lib/model/inventory/inventory.h"

struct tpu_slurm_partition {
	char *name;
	uint16_t *hosts; /* its TPU hosts, as a mask for each cube */
	uint32_t tier;
	uint32_t default_minutes; /* the time limit of a job that gives none; 0 for none */
};

struct tpu_slurm_partitions {
	struct tpu_slurm_partition *items;
	size_t count;
};

/* The caller clears partitions, whatever the result. */
enum tpu_status tpu_slurm_partitions_load(const struct tpu_inventory *inventory,
					  struct tpu_slurm_partitions *partitions,
					  struct tpu_error *err);
void tpu_slurm_partitions_clear(struct tpu_slurm_partitions *partitions);

/*
 * A partition that is up, open to this user and has no TPU host: the default one, else the first.
 * The caller frees *name, which is NULL if there is none.
 */
enum tpu_status tpu_partition_without_tpus(const struct tpu_inventory *inventory, char **name,
					   struct tpu_error *err);

/* The longest MaxTime among names, which has commas between them; 0 for none. */
enum tpu_status tpu_partitions_max_minutes(const char *names, uint32_t *minutes,
					   struct tpu_error *err);
