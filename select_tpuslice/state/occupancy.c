#include "select_tpuslice/state/occupancy.h"

#include "lib/model/record/node.h"
#include "select_tpuslice/state/allocations.h"
#include "select_tpuslice/state/job.h"

#define CACHED_NODE_RECORDS 4096

static time_t refreshed_at;
static uint64_t refreshed_version; /* of the allocations */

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
	const struct tpu_host_set *hosts = &tpu_allocation_at(number)->hosts;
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

static void add_claims(struct tpu_cluster *cluster, const struct tpu_allocation *allocation,
		       const job_record_t *job, time_t now)
{
	const struct tpu_claimed *claim = &allocation->claim;
	const struct tpu_claimed *clearing = &allocation->clearing;
	struct tpu_closure closure;

	for (uint32_t i = 0; claim->live_until > now && i < claim->hosts.n_cubes; i++)
		tpu_board_claim(cluster->board, claim->hosts.cubes[i].cube,
				claim->hosts.cubes[i].mask,
				(struct tpu_claimant){ job->job_id, claim->until });
	if (clearing->live_until <= now || !IS_JOB_PENDING(job) || !job->priority)
		return;
	closure = (struct tpu_closure){ job->job_id, tpu_job_standing(job, allocation->recovering),
					clearing->from, clearing->until,
					(time_t)TPU_LONGEST_DELAY *
						cluster->config->starvation_after_s };
	for (uint32_t i = 0; i < clearing->hosts.n_cubes; i++)
		tpu_board_close(cluster->board, clearing->hosts.cubes[i].cube, &closure);
}

/* Leaves in the scratch masks the hosts that wait for a controller epilog. */
static void add_allocations(struct tpu_cluster *cluster, time_t now)
{
	uint32_t n_allocations = tpu_allocations_prune(now);

	memset(cluster->masks, 0, cluster->inventory->n_cubes * sizeof(*cluster->masks));
	for (uint32_t number = 1; number <= n_allocations; number++) {
		const struct tpu_allocation *allocation = tpu_allocation_at(number);
		job_record_t *job = find_job_record(allocation->job_id);

		if (tpu_job_holds_hosts(job)) {
			add_running(cluster, number, job, now);
		} else if (allocation->has_slice && tpu_job_is_deforming(job, now) &&
			   tpu_job_epilog_word(job).freed < job->end_time) {
			for (uint32_t i = 0; i < allocation->hosts.n_cubes; i++)
				cluster->masks[allocation->hosts.cubes[i].cube] |=
					allocation->hosts.cubes[i].mask;
		}
		add_claims(cluster, allocation, job, now);
	}
}

/* Most hosts have one of few texts in Extra, and each text lasts for many refreshes. */
static const struct tpu_node_record *record_of(const char *extra)
{
	static struct parsed {
		uint64_t hash;
		struct tpu_node_record record;
	} cache[CACHED_NODE_RECORDS];
	uint64_t hash = tpu_hash(extra);
	struct parsed *entry = &cache[hash % CACHED_NODE_RECORDS];

	if (entry->hash != hash)
		*entry = (struct parsed){ hash, tpu_node_record_read(extra) };
	return &entry->record;
}

/* Not by avail_node_bitmap, which Slurm narrows for each job while it schedules. */
static bool is_in_service(const node_record_t *node)
{
	return !IS_NODE_DOWN(node) && !IS_NODE_FUTURE(node) && !IS_NODE_UNKNOWN(node) &&
	       !(node->node_state & (NODE_STATE_DRAIN | NODE_STATE_FAIL | NODE_STATE_INVALID_REG |
				     NODE_STATE_POWERING_DOWN)) &&
	       (!IS_NODE_NO_RESPOND(node) || IS_NODE_POWERED_DOWN(node) ||
		IS_NODE_POWERING_UP(node));
}

static void add_nodes(struct tpu_cluster *cluster, uint32_t cube, time_t now)
{
	struct tpu_cube_state *state = &cluster->board->cubes[cube];
	uint64_t weights[TPU_CUBE_HOSTS] = { 0 };
	uint16_t settling = cluster->masks[cube] |
			    tpu_cube_mask_of_nodes(cluster->nodes, cube, cg_node_bitmap) |
			    tpu_cube_mask_of_nodes(cluster->nodes, cube, rs_node_bitmap);

	state->working = 0;
	if (settling & ~state->busy)
		tpu_board_occupy(cluster->board, cube, settling & ~state->busy, TPU_SETTLING,
				 now + 1);
	for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++) {
		uint32_t host = cube * TPU_CUBE_HOSTS + place;
		const node_record_t *node = tpu_node_of_host(cluster->nodes, host);

		if (!node)
			continue;
		if (is_in_service(node))
			state->working |= tpu_run_mask(place, 1);
		state->reserved |= (node->node_state & NODE_STATE_RES) != 0;
		/* As in Slurm, of equal weights a host that is powered up comes first. */
		weights[place] =
			(uint64_t)node->config_ptr->weight << 1 | (IS_NODE_POWERED_DOWN(node) != 0);
		if (node->extra && *node->extra)
			tpu_board_add_node_record(cluster->board, host, record_of(node->extra),
						  now);
	}
	tpu_board_set_weights(cluster->board, cube, weights);
}

void tpu_occupancy_refresh(struct tpu_cluster *cluster, time_t now, bool may_reuse)
{
	if (may_reuse && refreshed_at == now && refreshed_version == tpu_allocations_version())
		return;
	tpu_board_reset(cluster->board);
	add_allocations(cluster, now);
	for (uint32_t cube = 0; cube < cluster->inventory->n_cubes; cube++)
		add_nodes(cluster, cube, now);
	tpu_board_choose_spares(cluster->board, cluster->config->spare_cubes);
	refreshed_version = tpu_allocations_version();
	refreshed_at = now;
}
