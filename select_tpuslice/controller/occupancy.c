#include "select_tpuslice/controller/occupancy.h"

#include "lib/record/node.h"
#include "select_tpuslice/controller/job.h"
#include "select_tpuslice/controller/tenants.h"

static time_t refreshed_at;

void tpu_occupancy_outdate(void)
{
	refreshed_at = 0;
}

/* As cons_tres reckons it: a job past its limit is not free until Slurm has ended it. */
static time_t release_time(const job_record_t *job, time_t now)
{
	uint16_t overtime_minutes = slurm_conf.over_time_limit;
	time_t release;

	if (IS_JOB_SUSPENDED(job) && job->end_time > job->suspend_time)
		return now + job->end_time - job->suspend_time;
	if (job->end_time > now)
		return job->end_time;
	if (job->part_ptr && job->part_ptr->over_time_limit != NO_VAL16)
		overtime_minutes = job->part_ptr->over_time_limit;
	if (overtime_minutes == INFINITE16)
		release = now + (job->end_time - job->start_time);
	else
		release = job->end_time + overtime_minutes * 60 + slurm_conf.kill_wait;
	return release > now ? release : now + 1;
}

static void add_running(struct tpu_cluster *cluster, uint32_t number, job_record_t *job, time_t now)
{
	const struct tpu_host_set *hosts = &tpu_tenant_at(number)->hosts;
	bool is_borrower = cluster->config->spare_cubes && tpu_job_is_preemptable(job);
	time_t release = release_time(job, now);

	for (uint32_t i = 0; i < hosts->n_cubes; i++) {
		tpu_board_occupy(cluster->board, hosts->cubes[i].cube, hosts->cubes[i].mask, number,
				 release);
		if (is_borrower)
			cluster->board->cubes[hosts->cubes[i].cube].borrowed |=
				hosts->cubes[i].mask;
	}
}

/* Leaves in the scratch masks the hosts that wait for a controller epilog. */
static void add_tenants(struct tpu_cluster *cluster, time_t now)
{
	uint32_t n_tenants = tpu_tenants_prune(now);

	memset(cluster->masks, 0, cluster->inventory->n_cubes * sizeof(*cluster->masks));
	for (uint32_t number = 1; number <= n_tenants; number++) {
		const struct tpu_tenant *tenant = tpu_tenant_at(number);
		struct tpu_claim claim = { tenant->job_id, tenant->held_until };
		job_record_t *job = find_job_record(tenant->job_id);

		if (tpu_job_holds_hosts(job)) {
			add_running(cluster, number, job, now);
		} else if (tenant->has_slice && tpu_job_is_deforming(job, now)) {
			for (uint32_t i = 0; i < tenant->hosts.n_cubes; i++)
				cluster->masks[tenant->hosts.cubes[i].cube] |=
					tenant->hosts.cubes[i].mask;
		}
		for (uint32_t i = 0; claim.until > now && i < tenant->held.n_cubes; i++) {
			tpu_board_claim(cluster->board, tenant->held.cubes[i].cube,
					tenant->held.cubes[i].mask, claim);
		}
	}
}

/* Neighbours mostly have the same Extra, as when a whole pod is degraded; it is parsed once. */
struct last_extra {
	const char *text;
	struct tpu_node_record record;
};

static void add_fabric_state(struct tpu_board *board, uint32_t host, const char *extra,
			     struct last_extra *last)
{
	uint32_t cube = host / TPU_CUBE_HOSTS;

	if (xstrcmp(extra, last->text) != 0)
		*last = (struct last_extra){ extra, tpu_node_record_read(extra) };
	board->cubes[cube].degraded |= last->record.degraded;
	if (last->record.foreign)
		board->cubes[cube].foreign |= tpu_run_mask(host, 1);
	if (last->record.end_time)
		tpu_board_set_end_time(board, cube, tpu_run_mask(host, 1), last->record.end_time);
}

static void add_nodes(struct tpu_cluster *cluster, uint32_t cube, time_t now,
		      struct last_extra *last)
{
	struct tpu_cube_state *state = &cluster->board->cubes[cube];
	uint64_t weights[TPU_CUBE_HOSTS] = { 0 };
	uint16_t settling = cluster->masks[cube] |
			    tpu_cube_mask_of_nodes(cluster->nodes, cube, cg_node_bitmap) |
			    tpu_cube_mask_of_nodes(cluster->nodes, cube, rs_node_bitmap);

	state->working = tpu_cube_mask_of_nodes(cluster->nodes, cube, avail_node_bitmap);
	if (settling & ~state->busy)
		tpu_board_occupy(cluster->board, cube, settling & ~state->busy, TPU_SETTLING,
				 now + 1);
	for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++) {
		uint32_t host = cube * TPU_CUBE_HOSTS + place;
		const node_record_t *node = tpu_node_of_host(cluster->nodes, host);

		if (!node)
			continue;
		/* As in Slurm, of equal weights a host that is powered up comes first. */
		weights[place] =
			(uint64_t)node->config_ptr->weight << 1 | (IS_NODE_POWERED_DOWN(node) != 0);
		if (node->extra && *node->extra)
			add_fabric_state(cluster->board, host, node->extra, last);
	}
	tpu_board_set_weights(cluster->board, cube, weights);
}

void tpu_occupancy_refresh(struct tpu_cluster *cluster, time_t now, bool may_reuse)
{
	struct last_extra last = { 0 };

	if (may_reuse && refreshed_at == now)
		return;
	tpu_board_reset(cluster->board);
	add_tenants(cluster, now);
	for (uint32_t cube = 0; cube < cluster->inventory->n_cubes; cube++)
		add_nodes(cluster, cube, now, &last);
	tpu_board_choose_spares(cluster->board, cluster->config->spare_cubes);
	tpu_clearing_mark(cluster->clearing, cluster->board);
	refreshed_at = now;
}
