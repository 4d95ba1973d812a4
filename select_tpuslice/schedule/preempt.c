#include "select_tpuslice/schedule/preempt.h"

#include "select_tpuslice/state/allocations.h"

/* A victim costs its hosts; Slurm's order of candidates, lowest priority first, breaks ties. */
#define HOST_COST (1ULL << 32)
/* Waiting for a job that is already on its way out beats ending any other. */
#define LEAVING_COST 1

struct offer {
	uint64_t *costs;
	uint64_t position;
	bool any;
};

static int price_job(void *item, void *argument)
{
	job_record_t *job = item;
	struct offer *offer = argument;
	uint32_t number = tpu_allocation_number(job->job_id);

	if (number && IS_JOB_RUNNING(job)) {
		offer->costs[number] = job->preempt_time
					       ? LEAVING_COST
					       : job->node_cnt * HOST_COST + offer->position;
		offer->any = true;
	}
	return 0;
}

static int price_candidate(void *item, void *argument)
{
	job_record_t *job = item;
	struct offer *offer = argument;

	/* A suspended job would keep its slice. */
	if (!(slurm_job_preempt_mode(job) & (PREEMPT_MODE_REQUEUE | PREEMPT_MODE_CANCEL)))
		return 0;
	offer->position++;
	if (job->het_job_list)
		list_for_each(job->het_job_list, price_job, offer);
	else
		price_job(job, offer);
	return 0;
}

/*
 * To start now, Slurm offers no completing host. Without them the hosts of the last victims would
 * look lost, and a second set of jobs would be ended for the same slice.
 */
static void allow_settling_hosts(struct tpu_cluster *cluster, const job_record_t *job)
{
	for (uint32_t cube = 0; cube < cluster->inventory->n_cubes; cube++) {
		uint16_t hosts =
			cluster->board->cubes[cube].working &
			tpu_cube_mask_of_nodes(cluster->nodes, cube, cg_node_bitmap) &
			tpu_cube_mask_of_nodes(cluster->nodes, cube, job->part_ptr->node_bitmap);

		if (hosts && job->details->exc_node_bitmap)
			hosts &= ~tpu_cube_mask_of_nodes(cluster->nodes, cube,
							 job->details->exc_node_bitmap);
		cluster->allowed[cube] |= hosts;
	}
}

uint64_t *tpu_preempt_offer(struct tpu_cluster *cluster, const struct tpu_job_test *test,
			    struct tpu_query *query)
{
	struct offer offer = { 0 };

	if (!test->preemptable)
		return NULL;
	offer.costs = xcalloc(tpu_allocations_count() + 1, sizeof(*offer.costs));
	list_for_each(test->preemptable, price_candidate, &offer);
	if (!offer.any)
		return offer.costs;
	offer.costs[TPU_SETTLING] = LEAVING_COST;
	query->eviction_costs = offer.costs;
	query->n_allocations = tpu_allocations_count() + 1;
	if (test->mode == SELECT_MODE_RUN_NOW)
		allow_settling_hosts(cluster, test->job);
	return offer.costs;
}

static int is_job(void *item, void *job)
{
	return item == job;
}

uint32_t tpu_preempt_report(const struct tpu_job_test *test, const struct tpu_placement *placement)
{
	uint32_t n_jobs = 0;

	for (uint32_t i = 0; i < placement->n_victims; i++) {
		job_record_t *victim;

		if (placement->victims[i] == TPU_SETTLING)
			continue;
		n_jobs++;
		if (!test->victims)
			continue;
		victim = find_job_record(tpu_allocation_at(placement->victims[i])->job_id);
		/* Slurm preempts a heterogeneous job through its leader. */
		if (victim->het_job_id && find_job_record(victim->het_job_id))
			victim = find_job_record(victim->het_job_id);
		if (!*test->victims)
			*test->victims = list_create(NULL);
		if (!list_find_first(*test->victims, is_job, victim))
			list_append(*test->victims, victim);
	}
	return n_jobs;
}
