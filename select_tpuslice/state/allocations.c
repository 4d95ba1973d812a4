#include "select_tpuslice/state/allocations.h"

#include "lib/policy/placement/grant.h"
#include "select_tpuslice/state/job.h"

/* Beyond the epilog's own deadline. A prolog clears what a stuck epilog left. */
#define EPILOG_GRACE_S 30

static struct tpu_allocation *allocations; /* sorted by job id */
static uint32_t n_allocations;
static uint64_t version;

static uint32_t first_not_below(uint32_t job_id)
{
	uint32_t low = 0;

	for (uint32_t high = n_allocations; low < high;) {
		uint32_t middle = low + (high - low) / 2;

		if (allocations[middle].job_id < job_id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint32_t tpu_allocation_number(uint32_t job_id)
{
	uint32_t index = first_not_below(job_id);

	return index < n_allocations && allocations[index].job_id == job_id ? index + 1 : 0;
}

const struct tpu_allocation *tpu_allocation_at(uint32_t number)
{
	return &allocations[number - 1];
}

uint64_t tpu_allocations_version(void)
{
	return version;
}

uint32_t tpu_allocations_count(void)
{
	return n_allocations;
}

bool tpu_job_is_deforming(const job_record_t *job, time_t now)
{
	return job->epilog_running &&
	       now < job->end_time + tpu_cluster()->config->deform_timeout_s + EPILOG_GRACE_S;
}

struct tpu_node_record tpu_job_epilog_word(const job_record_t *job)
{
	int first = 0;
	const node_record_t *node = tpu_slurm_next_node(job->node_bitmap, &first);

	return tpu_node_record_read(node && IS_JOB_FINISHED(job) ? node->extra : NULL);
}

static void clear_allocation(struct tpu_allocation *allocation)
{
	xfree(allocation->hosts.cubes);
	xfree(allocation->claim.hosts.cubes);
	xfree(allocation->clearing.hosts.cubes);
}

/* Moves the cluster's scratch masks into a set, and leaves them empty. */
static struct tpu_host_set take_masks(struct tpu_cluster *cluster)
{
	struct tpu_host_set set = { 0 };

	for (uint32_t cube = 0; cube < cluster->inventory->n_cubes; cube++) {
		if (!cluster->masks[cube])
			continue;
		xrecalloc(set.cubes, set.n_cubes + 1, sizeof(*set.cubes));
		set.cubes[set.n_cubes++] = (struct tpu_cube_hosts){ cube, cluster->masks[cube] };
		cluster->masks[cube] = 0;
	}
	return set;
}

static struct tpu_claimed parse_claim(struct tpu_cluster *cluster, const struct tpu_claim *claim)
{
	if (!claim->hosts)
		return (struct tpu_claimed){ 0 };
	tpu_hosts_add_list(cluster->inventory, claim->hosts, cluster->masks, NULL);
	return (struct tpu_claimed){ take_masks(cluster), claim->from, claim->until,
				     claim->lapses ? MIN(claim->lapses, claim->until)
						   : claim->until };
}

static struct tpu_allocation describe(struct tpu_cluster *cluster, job_record_t *job)
{
	const struct tpu_job_record *record = tpu_job_peek(job);
	struct tpu_allocation allocation = { .job_id = job->job_id, .has_slice = record };

	memset(cluster->masks, 0, cluster->inventory->n_cubes * sizeof(*cluster->masks));
	if (tpu_job_holds_hosts(job) && job->node_bitmap)
		tpu_masks_of_nodes(cluster->nodes, job->node_bitmap, cluster->masks);
	/* A host that Slurm took from the job, or is taking back, is still in its slice. */
	if (record) {
		for (uint32_t i = 0; i < record->grant.n_slices; i++)
			tpu_hosts_add_list(cluster->inventory, record->grant.slices[i].hosts,
					   cluster->masks, NULL);
	}
	allocation.hosts = take_masks(cluster);
	if (record) {
		allocation.recovering = tpu_recovery_is_restarting(&record->recovery);
		allocation.claim = parse_claim(cluster, &record->claim);
		allocation.clearing = parse_claim(cluster, &record->clearing);
	}
	return allocation;
}

void tpu_allocations_note(job_record_t *job)
{
	struct tpu_cluster *cluster = tpu_cluster();
	struct tpu_allocation allocation;
	uint32_t index;

	if (!cluster ||
	    (!tpu_job_record_present(job->admin_comment) &&
	     !(job->node_bitmap && bit_overlap_any(job->node_bitmap, cluster->nodes->tpu_nodes))))
		return;
	version++;
	allocation = describe(cluster, job);
	index = first_not_below(job->job_id);
	if (tpu_allocation_number(job->job_id)) {
		clear_allocation(&allocations[index]);
	} else if (allocation.hosts.n_cubes || allocation.claim.until ||
		   allocation.clearing.until) {
		xrecalloc(allocations, n_allocations + 1, sizeof(*allocations));
		memmove(&allocations[index + 1], &allocations[index],
			(n_allocations++ - index) * sizeof(allocation));
	} else {
		return;
	}
	allocations[index] = allocation;
}

uint32_t tpu_allocations_prune(time_t now)
{
	uint32_t n_kept = 0;

	for (uint32_t i = 0; i < n_allocations; i++) {
		const job_record_t *job = find_job_record(allocations[i].job_id);

		if (job && (tpu_job_holds_hosts(job) || tpu_job_is_deforming(job, now) ||
			    (IS_JOB_PENDING(job) && MAX(allocations[i].claim.live_until,
							allocations[i].clearing.live_until) > now)))
			allocations[n_kept++] = allocations[i];
		else
			clear_allocation(&allocations[i]);
	}
	return n_allocations = n_kept;
}

void tpu_allocations_clear(void)
{
	for (uint32_t i = 0; i < n_allocations; i++)
		clear_allocation(&allocations[i]);
	xfree(allocations);
	n_allocations = 0;
	version++;
}
