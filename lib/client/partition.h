/* Slurm's partitions. */
#pragma once

#include "lib/base/text.h"
#include "lib/model/inventory/inventory.h"

/* Appends the host list of the partitions in names, which are separated by commas. */
enum tpu_status tpu_partitions_hosts(const char *names, struct tpu_text *hosts,
				     struct tpu_error *err);

/*
 * A partition that is up, open to this user and has no TPU host: the default one, else the first.
 * The caller frees *name, which is NULL if there is none.
 */
enum tpu_status tpu_partition_without_tpus(const struct tpu_inventory *inventory, char **name,
					   struct tpu_error *err);
