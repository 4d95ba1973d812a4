#include "select_tpuslice/schedule/starvation.h"

#include "select_tpuslice/schedule/query.h"
#include "select_tpuslice/state/job.h"

struct review {
	struct tpu_cluster *cluster;
	time_t now;
};

struct tpu_standing tpu_job_standing(const job_record_t *job, bool recovering)
{
	uint32_t tier = job->part_ptr ? job->part_ptr->priority_tier : 0;

	return (struct tpu_standing){
		/* Slurm schedules the jobs of a reservation before all others. */
		.tier = job->resv_name ? UINT32_MAX : tier,
		.priority = job->priority,
		.since = MAX(job->details->submit_time, job->details->begin_time),
		.recovering = recovering,
	};
}

/* Cubes would stand empty for nothing if a limit, a licence or a dependency held the job back. */
static bool waits_only_for_hosts(const job_record_t *job)
{
	switch (job->state_reason) {
	case WAIT_NO_REASON:
	case WAIT_PRIORITY:
	case WAIT_RESOURCES:
	case WAIT_NODE_NOT_AVAIL:
		return job->priority && !job->resv_name && !(job->bit_flags & JOB_DEPENDENT);
	default:
		return false;
	}
}

static int offer_job(void *item, void *argument)
{
	const struct review *review = argument;
	job_record_t *job = item;
	const struct tpu_job_record *record;
	struct tpu_waiter waiter = { .job = job };

	if (!IS_JOB_PENDING(job) || !job->details || job->details->min_nodes < TPU_CUBE_HOSTS ||
	    !waits_only_for_hosts(job) || !tpu_job_record_present(job->admin_comment))
		return 0;
	/* Only a job that has run can be recovering, which saves parsing the other records. */
	record = job->restart_cnt ? tpu_job_peek(job) : NULL;
	waiter.n_hosts = job->details->min_nodes;
	waiter.standing =
		tpu_job_standing(job, record && record->recovery.phase >= TPU_PHASE_ENDED);
	tpu_clearing_offer(review->cluster->clearing, &waiter, review->now);
	return 0;
}

static bool query_of(const struct tpu_waiter *waiter, void *argument, struct tpu_query *query)
{
	const struct review *review = argument;
	bitstr_t *nodes = tpu_job_unreserved_nodes(waiter->job);
	const struct tpu_job_record *record = tpu_job_peek(waiter->job);

	if (record)
		*query = tpu_job_query(review->cluster, waiter->job, record, nodes, review->now);
	FREE_NULL_BITMAP(nodes);
	return record;
}

static void log_closure(const struct tpu_board *board, const struct tpu_pod *pod)
{
	uint32_t n_closed = 0;
	uint32_t job_id = 0;

	for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes; cube++) {
		if (board->cubes[cube].closure) {
			job_id = board->cubes[cube].closure->job_id;
			n_closed++;
		}
	}
	if (n_closed)
		info("tpuslice: job %u: clearing %u cube%s of %s for it", job_id, n_closed,
		     tpu_plural(n_closed), pod->name);
}

void tpu_starvation_review(struct tpu_cluster *cluster, time_t now)
{
	struct review review = { cluster, now };

	list_for_each(job_list, offer_job, &review);
	if (!tpu_clearing_review(cluster->clearing, cluster->board, query_of, &review))
		return;
	for (uint32_t pod = 0; pod < cluster->inventory->n_pods; pod++)
		log_closure(cluster->board, &cluster->inventory->pods[pod]);
	queue_job_scheduler();
}
