#include "select_tpuslice/schedule/query.h"

#include "lib/policy/placement/grant.h"
#include "select_tpuslice/state/job.h"
#include "src/slurmctld/node_scheduler.h"

struct tpu_query tpu_job_query(struct tpu_cluster *cluster, job_record_t *job,
			       const struct tpu_job_record *record, bitstr_t *nodes, time_t now)
{
	struct tpu_query query = tpu_query_of_record(record, cluster->config->default_health);

	query.job_id = job->job_id;
	query.standing = tpu_job_standing(job, tpu_recovery_is_restarting(&record->recovery));
	query.now = now;
	query.duration_s = tpu_job_duration_s(job);
	query.may_use_spares |= cluster->config->spare_cubes && tpu_job_is_preemptable(job);
	tpu_masks_of_nodes(cluster->nodes, nodes, cluster->allowed);
	query.allowed = cluster->allowed;
	if (job->details->req_node_bitmap) {
		tpu_masks_of_nodes(cluster->nodes, job->details->req_node_bitmap,
				   cluster->required);
		query.required = cluster->required;
	}
	return query;
}

static int add_partition(void *partition, void *nodes)
{
	if (((part_record_t *)partition)->node_bitmap)
		bit_or(nodes, ((part_record_t *)partition)->node_bitmap);
	return 0;
}

static bitstr_t *suitable_nodes(job_record_t *job)
{
	bitstr_t *nodes = bit_alloc(node_record_count);

	if (job->part_ptr)
		add_partition(job->part_ptr, nodes);
	if (job->part_ptr_list)
		list_for_each(job->part_ptr_list, add_partition, nodes);
	if (job->details->exc_node_bitmap)
		bit_and_not(nodes, job->details->exc_node_bitmap);
	if (job_req_node_filter(job, nodes, true) != SLURM_SUCCESS)
		bit_clear_all(nodes);
	return nodes;
}

bitstr_t *tpu_job_unreserved_nodes(job_record_t *job)
{
	bitstr_t *unreserved = tpu_slurm_unreserved_nodes(job);
	bitstr_t *nodes = suitable_nodes(job);

	if (unreserved)
		bit_and(nodes, unreserved);
	else
		bit_clear_all(nodes);
	FREE_NULL_BITMAP(unreserved);
	return nodes;
}
