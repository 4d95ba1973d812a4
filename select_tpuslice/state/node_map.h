/* Between Slurm's node bitmaps and the core's host masks. */
#pragma once

#include "lib/model/inventory/inventory.h"
#include "select_tpuslice/slurm/slurm.h"

struct tpu_node_map {
	const struct tpu_inventory *inventory;
	int32_t *node_of_host; /* Slurm's index, or -1 */
	int32_t *run_of_cube;  /* the first node, if the cube's 16 are consecutive; else -1 */
	bitstr_t *tpu_nodes;
	const char *first_missing;
	uint32_t n_missing;
};

/* The map is empty until updated. */
struct tpu_node_map *tpu_node_map_create(const struct tpu_inventory *inventory);
void tpu_node_map_destroy(struct tpu_node_map *map);

/* After any change to Slurm's node table. */
void tpu_node_map_update(struct tpu_node_map *map);

/* NULL if Slurm has no such node. */
static inline node_record_t *tpu_node_of_host(const struct tpu_node_map *map, uint32_t host)
{
	return map->node_of_host[host] < 0 ? NULL : node_record_table_ptr[map->node_of_host[host]];
}

uint16_t tpu_cube_mask_of_nodes(const struct tpu_node_map *map, uint32_t cube, bitstr_t *nodes);
void tpu_masks_of_nodes(const struct tpu_node_map *map, bitstr_t *nodes, uint16_t *masks);

/* Makes nodes exactly these hosts, all of which Slurm has. */
void tpu_nodes_of_hosts(const struct tpu_node_map *map, const uint32_t *hosts, size_t n_hosts,
			bitstr_t *nodes);
