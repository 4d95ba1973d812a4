#include "select_tpuslice/controller/tenants.h"

#include "lib/placement/grant.h"
#include "select_tpuslice/controller/job.h"
#include "select_tpuslice/controller/occupancy.h"

/* Beyond the epilog's own deadline. A prolog clears what a stuck epilog left. */
#define EPILOG_GRACE_S 30

static struct tpu_tenant *tenants; /* sorted by job id */
static uint32_t n_tenants;

static uint32_t first_not_below(uint32_t job_id)
{
	uint32_t low = 0;

	for (uint32_t high = n_tenants; low < high;) {
		uint32_t middle = low + (high - low) / 2;

		if (tenants[middle].job_id < job_id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint32_t tpu_tenant_number(uint32_t job_id)
{
	uint32_t index = first_not_below(job_id);

	return index < n_tenants && tenants[index].job_id == job_id ? index + 1 : 0;
}

const struct tpu_tenant *tpu_tenant_at(uint32_t number)
{
	return &tenants[number - 1];
}

uint32_t tpu_tenants_count(void)
{
	return n_tenants;
}

bool tpu_job_holds_hosts(const job_record_t *job)
{
	return IS_JOB_RUNNING(job) || IS_JOB_SUSPENDED(job);
}

bool tpu_job_is_deforming(const job_record_t *job, time_t now)
{
	return job->epilog_running &&
	       now < job->end_time + tpu_cluster()->config->deform_timeout_s + EPILOG_GRACE_S;
}

static void clear_tenant(struct tpu_tenant *tenant)
{
	xfree(tenant->hosts.cubes);
	xfree(tenant->held.cubes);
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

static struct tpu_tenant describe(struct tpu_cluster *cluster, job_record_t *job)
{
	const struct tpu_job_record *record = tpu_job_peek(job);
	struct tpu_tenant tenant = { .job_id = job->job_id, .has_slice = record };

	memset(cluster->masks, 0, cluster->inventory->n_cubes * sizeof(*cluster->masks));
	if (tpu_job_holds_hosts(job) && job->node_bitmap)
		tpu_masks_of_nodes(cluster->nodes, job->node_bitmap, cluster->masks);
	/* A host that Slurm took from the job, or is taking back, is still in its slice. */
	if (record) {
		for (uint32_t i = 0; i < record->grant.n_slices; i++)
			tpu_hosts_add_list(cluster->inventory, record->grant.slices[i].hosts,
					   cluster->masks, NULL);
	}
	tenant.hosts = take_masks(cluster);
	if (record && record->hold.hosts) {
		tpu_hosts_add_list(cluster->inventory, record->hold.hosts, cluster->masks, NULL);
		tenant.held = take_masks(cluster);
		tenant.held_until = record->hold.until;
	}
	return tenant;
}

void tpu_tenants_note(job_record_t *job)
{
	struct tpu_cluster *cluster = tpu_cluster();
	struct tpu_tenant tenant;
	uint32_t index;

	if (!cluster ||
	    (!tpu_job_record_present(job->admin_comment) &&
	     !(job->node_bitmap && bit_overlap_any(job->node_bitmap, cluster->nodes->tpu_nodes))))
		return;
	tpu_occupancy_outdate();
	tenant = describe(cluster, job);
	index = first_not_below(job->job_id);
	if (tpu_tenant_number(job->job_id)) {
		clear_tenant(&tenants[index]);
	} else if (tenant.hosts.n_cubes || tenant.held.n_cubes) {
		xrecalloc(tenants, n_tenants + 1, sizeof(*tenants));
		memmove(&tenants[index + 1], &tenants[index],
			(n_tenants++ - index) * sizeof(tenant));
	} else {
		return;
	}
	tenants[index] = tenant;
}

uint32_t tpu_tenants_prune(time_t now)
{
	uint32_t n_kept = 0;

	for (uint32_t i = 0; i < n_tenants; i++) {
		const job_record_t *job = find_job_record(tenants[i].job_id);

		if (job && (tpu_job_holds_hosts(job) || tpu_job_is_deforming(job, now) ||
			    (IS_JOB_PENDING(job) && tenants[i].held_until > now)))
			tenants[n_kept++] = tenants[i];
		else
			clear_tenant(&tenants[i]);
	}
	return n_tenants = n_kept;
}

void tpu_tenants_clear(void)
{
	for (uint32_t i = 0; i < n_tenants; i++)
		clear_tenant(&tenants[i]);
	xfree(tenants);
	n_tenants = 0;
	tpu_occupancy_outdate();
}
