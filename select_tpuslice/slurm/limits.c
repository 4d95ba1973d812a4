#include "select_tpuslice/slurm/limits.h"

#include "src/common/assoc_mgr.h"
#include "src/slurmctld/acct_policy.h"

static void count_tres(const job_record_t *job, uint32_t n_hosts, const node_record_t *host,
		       uint64_t *counts)
{
	bool holds = tpu_job_holds_hosts(job) && job->tres_alloc_cnt;
	const uint64_t *known = holds ? job->tres_alloc_cnt : job->tres_req_cnt;
	uint64_t n_known = MAX(known[TRES_ARRAY_NODE], 1);

	for (int i = 0; i < slurmctld_tres_cnt; i++) {
		bool is_per_host =
			i == TRES_ARRAY_MEM || i == TRES_ARRAY_NODE ||
			!xstrncmp(assoc_mgr_tres_name_array[i], "gres/", strlen("gres/"));

		if (is_per_host)
			counts[i] = known[i] * n_hosts / n_known;
		else
			counts[i] = holds ? 0 : known[i];
	}
	counts[TRES_ARRAY_CPU] = (uint64_t)n_hosts * host->cpus_efctv;
	counts[TRES_ARRAY_BILLING] = (uint64_t)assoc_mgr_tres_weighted(
		counts, job->part_ptr->billing_weights, slurm_conf.priority_flags, true);
}

static bool is_within(const uint64_t *counts, const uint64_t *limits)
{
	for (int i = 0; limits && i < slurmctld_tres_cnt; i++)
		if (counts[i] > limits[i])
			return false;
	return true;
}

/* The strictest counts, though one may override another: at worst a job does not grow. */
static bool is_within_limits_of_one_job(const job_record_t *job, const uint64_t *counts)
{
	const slurmdb_qos_rec_t *of_partition = job->part_ptr->qos_ptr;

	return (!job->qos_ptr || is_within(counts, job->qos_ptr->max_tres_pj_ctld)) &&
	       (!of_partition || is_within(counts, of_partition->max_tres_pj_ctld)) &&
	       (!job->assoc_ptr || is_within(counts, job->assoc_ptr->max_tres_ctld));
}

/* The check leaves its verdict in the job, which is not waiting for that. */
static bool may_add(job_record_t *job, uint64_t *counts)
{
	slurmdb_qos_rec_t *blocking = job->qos_blocking_ptr;
	uint32_t reason = job->state_reason;
	char *description = job->state_desc;
	bool allowed;

	job->state_desc = NULL;
	allowed = acct_policy_job_runnable_post_select(job, counts, true);
	xfree(job->state_desc);
	job->state_desc = description;
	job->state_reason = reason;
	job->qos_blocking_ptr = blocking;
	return allowed;
}

bool tpu_slurm_limits_allow(job_record_t *job, uint32_t n_hosts, const node_record_t *host)
{
	assoc_mgr_lock_t locks = { .assoc = READ_LOCK, .qos = WRITE_LOCK, .tres = READ_LOCK };
	bool lifts_maximum = job->qos_ptr && job->qos_ptr->flags & QOS_FLAG_PART_MAX_NODE;
	bool allowed = true;
	uint64_t *counts;

	if (!job->part_ptr || (n_hosts > job->part_ptr->max_nodes && !lifts_maximum))
		return false;
	if (!(accounting_enforce & ACCOUNTING_ENFORCE_LIMITS) || !job->tres_req_cnt || !host)
		return true;
	assoc_mgr_lock(&locks);
	counts = xcalloc(slurmctld_tres_cnt, sizeof(*counts));
	count_tres(job, n_hosts, host, counts);
	/* What a running job holds is in its groups' use already. */
	if (tpu_job_holds_hosts(job)) {
		allowed = is_within_limits_of_one_job(job, counts);
		count_tres(job, n_hosts - MIN(job->node_cnt, n_hosts), host, counts);
	}
	allowed = allowed && may_add(job, counts);
	assoc_mgr_unlock(&locks);
	xfree(counts);
	return allowed;
}
