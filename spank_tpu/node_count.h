/*
 * Given --ntasks-per-node and no --nodes, srun and salloc settle on the tasks of one node, before
 * slurmctld has said how many nodes the slice has. SPANK cannot set Slurm's own options, so the
 * command is started over with --nodes.
 */
#pragma once

#include "lib/model/request/request.h"

/*
 * Returns only if this component needs no count, has one, or the command cannot be restarted; or,
 * with an error, if no count would help.
 */
enum tpu_status tpu_node_count_supply(uint32_t component, const struct tpu_request *request,
				      struct tpu_shape shape, struct tpu_error *err);
