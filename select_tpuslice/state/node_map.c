#include "select_tpuslice/state/node_map.h"

#include "lib/policy/placement/board.h"

/* A bitstr_t is two words of header and then the bits, lowest first. That is private to Slurm. */
#define HEADER_WORDS 2
#define WORD_BITS 64

static uint16_t read_run(const bitstr_t *nodes, uint32_t first_node)
{
	const uint64_t *word = (const uint64_t *)nodes + HEADER_WORDS + first_node / WORD_BITS;
	uint32_t shift = first_node % WORD_BITS;
	uint64_t bits = word[0] >> shift;

	if (shift > WORD_BITS - TPU_CUBE_HOSTS)
		bits |= word[1] << (WORD_BITS - shift);
	return (uint16_t)bits;
}

/* Reading 16 bits at once is what makes a call cheap; where it would be wrong, bit_test serves. */
static bool layout_is_as_expected(void)
{
	bitstr_t *probe = bit_alloc(4 * WORD_BITS);
	bool expected;

	bit_set(probe, WORD_BITS - 3);
	bit_set(probe, WORD_BITS + 1);
	expected = read_run(probe, WORD_BITS - 4) == 0x22 && read_run(probe, 0) == 0;
	FREE_NULL_BITMAP(probe);
	return expected;
}

struct tpu_node_map *tpu_node_map_create(const struct tpu_inventory *inventory)
{
	struct tpu_node_map *map = tpu_alloc(1, sizeof(*map));

	map->inventory = inventory;
	map->node_of_host = tpu_alloc((size_t)inventory->n_cubes * TPU_CUBE_HOSTS, sizeof(int32_t));
	map->run_of_cube = tpu_alloc(inventory->n_cubes, sizeof(int32_t));
	return map;
}

void tpu_node_map_destroy(struct tpu_node_map *map)
{
	if (!map)
		return;
	FREE_NULL_BITMAP(map->tpu_nodes);
	free(map->node_of_host);
	free(map->run_of_cube);
	free(map);
}

static void find_runs(struct tpu_node_map *map)
{
	bool may_read_words = layout_is_as_expected();

	for (uint32_t cube = 0; cube < map->inventory->n_cubes; cube++) {
		const int32_t *nodes = &map->node_of_host[(size_t)cube * TPU_CUBE_HOSTS];
		bool consecutive = may_read_words;

		for (int32_t place = 1; place < TPU_CUBE_HOSTS; place++)
			consecutive &= nodes[place] == nodes[0] + place;
		map->run_of_cube[cube] = consecutive ? nodes[0] : -1;
	}
}

void tpu_node_map_update(struct tpu_node_map *map)
{
	const struct tpu_inventory *inventory = map->inventory;
	uint32_t n_hosts = inventory->n_cubes * TPU_CUBE_HOSTS;
	node_record_t *node;

	FREE_NULL_BITMAP(map->tpu_nodes);
	map->tpu_nodes = bit_alloc(node_record_count);
	for (uint32_t host = 0; host < n_hosts; host++)
		map->node_of_host[host] = -1;
	for (int index = 0; (node = next_node(&index)); index++) {
		uint32_t host =
			node->name ? tpu_inventory_host(inventory, node->name) : TPU_NO_HOST;

		if (host != TPU_NO_HOST) {
			map->node_of_host[host] = index;
			bit_set(map->tpu_nodes, index);
		}
	}
	find_runs(map);
	map->n_missing = 0;
	map->first_missing = NULL;
	for (uint32_t host = 0; host < n_hosts; host++) {
		if (inventory->hosts[host].name && map->node_of_host[host] < 0 && !map->n_missing++)
			map->first_missing = inventory->hosts[host].name;
	}
}

uint16_t tpu_cube_mask_of_nodes(const struct tpu_node_map *map, uint32_t cube, bitstr_t *nodes)
{
	const int32_t *indices = &map->node_of_host[(size_t)cube * TPU_CUBE_HOSTS];
	uint16_t mask = 0;

	if (map->run_of_cube[cube] >= 0)
		return read_run(nodes, map->run_of_cube[cube]);
	for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++) {
		if (indices[place] >= 0 && bit_test(nodes, indices[place]))
			mask |= tpu_run_mask(place, 1);
	}
	return mask;
}

void tpu_masks_of_nodes(const struct tpu_node_map *map, bitstr_t *nodes, uint16_t *masks)
{
	for (uint32_t cube = 0; cube < map->inventory->n_cubes; cube++)
		masks[cube] = tpu_cube_mask_of_nodes(map, cube, nodes);
}

void tpu_nodes_of_hosts(const struct tpu_node_map *map, const uint32_t *hosts, size_t n_hosts,
			bitstr_t *nodes)
{
	bit_clear_all(nodes);
	for (size_t i = 0; i < n_hosts; i++)
		bit_set(nodes, map->node_of_host[hosts[i]]);
}
