#include "select_tpuslice/schedule/reserve.h"

#include "select_tpuslice/slurm/reservations.h"
#include "select_tpuslice/state/cluster.h"
#include "select_tpuslice/timer.h"

static uint32_t first_cube_of_roomy_pod(const struct tpu_inventory *inventory, const uint16_t *left,
					uint32_t n_cubes)
{
	for (const struct tpu_pod *pod = inventory->pods; pod < inventory->pods + inventory->n_pods;
	     pod++) {
		uint32_t n_whole = 0;

		for (uint32_t i = 0; i < pod->n_cubes; i++)
			n_whole += left[pod->first_cube + i] == TPU_WHOLE_CUBE;
		if (n_whole >= n_cubes)
			return pod->first_cube;
	}
	return 0;
}

/* From the cube that has the fewest hosts left, so that no whole one is broken needlessly. */
static bool take_run(uint16_t *left, uint32_t n_cubes, uint32_t first_cube, uint32_t size)
{
	uint16_t *best = NULL;
	uint16_t best_run = 0;

	for (uint32_t i = 0; i < n_cubes; i++) {
		uint16_t *mask = &left[(first_cube + i) % n_cubes];

		for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place += size) {
			uint16_t run = tpu_run_mask(place, size);

			if ((*mask & run) == run &&
			    (!best || __builtin_popcount(*mask) < __builtin_popcount(*best))) {
				best = mask;
				best_run = run;
			}
		}
	}
	if (best)
		*best &= ~best_run;
	return best;
}

void tpu_reserve_narrow(bitstr_t *offered, uint32_t n_nodes)
{
	const struct tpu_node_map *map = tpu_cluster() ? tpu_cluster()->nodes : NULL;
	uint32_t n_cubes, first_cube;
	uint16_t *left;

	if (!map || !n_nodes || !bit_super_set(offered, map->tpu_nodes))
		return;
	n_cubes = map->inventory->n_cubes;
	left = xcalloc(n_cubes + 1, sizeof(*left));
	tpu_masks_of_nodes(map, offered, left);
	first_cube = first_cube_of_roomy_pod(map->inventory, left, n_nodes / TPU_CUBE_HOSTS);
	for (uint32_t size = TPU_CUBE_HOSTS; size; size /= 2)
		while (n_nodes >= size && take_run(left, n_cubes, first_cube, size))
			n_nodes -= size;
	for (uint32_t cube = 0; cube < n_cubes; cube++) {
		tpu_for_each_place(place, left[cube])
			bit_clear(offered, map->node_of_host[cube * TPU_CUBE_HOSTS + place]);
	}
	xfree(left);
	tpu_reserve_pin();
}

static void pin(void)
{
	if (tpu_cluster())
		tpu_slurm_pin_reservations(tpu_cluster()->nodes->tpu_nodes);
}

/* The reservation that Slurm is making is not on its list yet. */
void tpu_reserve_pin(void)
{
	tpu_timer_call(pin);
}
