/* Under topology/tree, cons_tres gives a job only hosts that are below one switch. */
#pragma once

#include "lib/model/config/slurm_conf.h"
#include "lib/model/inventory/inventory.h"

/* The first pod that no switch of topology.conf has wholly below it; NULL if none, or no file. */
const struct tpu_pod *tpu_switches_find_split_pod(const struct tpu_slurm_conf *conf,
						  const struct tpu_inventory *inventory);
