#include "select_tpuslice/state/warm.h"

#include "lib/model/record/node.h"

static uint64_t warm_id_of(const struct tpu_board *board, uint32_t host)
{
	const struct tpu_cube_state *state = &board->cubes[host / TPU_CUBE_HOSTS];
	uint32_t place = host % TPU_CUBE_HOSTS;

	return state->warm >> place & 1 ? state->warmth[place].id : 0;
}

static void adopt_name(const struct tpu_cluster *cluster, const uint32_t *hosts, uint32_t n_hosts,
		       struct tpu_shape shape, struct tpu_granted_slice *slice)
{
	uint64_t id = warm_id_of(cluster->board, hosts[0]);
	struct tpu_node_record record;
	struct tpu_owner owner;

	for (uint32_t i = 0; i < n_hosts; i++) {
		if (!id || warm_id_of(cluster->board, hosts[i]) != id)
			return;
	}
	record = tpu_node_record_read(tpu_node_of_host(cluster->nodes, hosts[0])->extra);
	if (tpu_shape_equal(record.warm.shape, shape) &&
	    tpu_owner_parse(slurm_conf.cluster_name, record.warm.name.text, &owner) &&
	    !(owner.job_id && slurm_conf.private_data & PRIVATE_DATA_JOBS)) {
		slice->name = record.warm.name;
		slice->reused = true;
	}
}

void tpu_warm_take_over(struct tpu_cluster *cluster, const struct tpu_placement *placement,
			struct tpu_grant *grant)
{
	uint32_t n_hosts = placement->hosts_per_slice;

	for (uint32_t i = 0; i < placement->n_slices; i++)
		adopt_name(cluster, &placement->hosts[(size_t)i * n_hosts], n_hosts, grant->shape,
			   &grant->slices[i]);
}
