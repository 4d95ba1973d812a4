#include "select_tpuslice/schedule/reasons.h"

#include <stdatomic.h>

#include "lib/base/clock.h"
#include "lib/policy/explain/explain.h"
#include "select_tpuslice/attempt/timer.h"
#include "select_tpuslice/schedule/query.h"
#include "select_tpuslice/schedule/starvation.h"
#include "select_tpuslice/state/allocations.h"
#include "select_tpuslice/state/job.h"
#include "select_tpuslice/state/occupancy.h"

#define INTERVAL_MS 1000
/* A pass is followed by a rest this many times as long, so it holds the locks 0.5% of the time. */
#define REST_FACTOR 200
/* Different questions per pass. Later jobs keep what they have until earlier ones have started. */
#define MAX_ANSWERS 128
#define OBSTACLES_NAMED 2

struct answer {
	const job_record_t *job;
	char *text;
};

struct pass {
	struct tpu_cluster *cluster;
	time_t now;
	bool any_pending;
	bool limits_matter;
	struct answer answers[MAX_ANSWERS];
	size_t n_answers;
};

static atomic_bool is_planned;
static atomic_bool is_newly_wanted;

void tpu_reasons_wanted(void)
{
	is_newly_wanted = true;
	if (!atomic_exchange(&is_planned, true))
		tpu_timer_set(TPU_PENDING_JOBS, INTERVAL_MS);
}

static bool has_reason(const job_record_t *job)
{
	return job->system_comment && tpu_starts_with(job->system_comment, TPU_SUMMARY_START);
}

void tpu_reason_clear(job_record_t *job)
{
	if (has_reason(job)) {
		xfree(job->system_comment);
		last_job_update = time(NULL);
	}
}

static uint32_t job_id_of(uint32_t allocation, const void *unused)
{
	(void)unused;
	return allocation == TPU_SETTLING ? 0 : tpu_allocation_at(allocation)->job_id;
}

static char *explain(struct pass *pass, job_record_t *job, const struct tpu_job_record *record)
{
	struct tpu_job_ids job_ids = { slurm_conf.private_data & PRIVATE_DATA_JOBS ? NULL
										   : job_id_of,
				       NULL };
	bitstr_t *nodes = tpu_job_suitable_nodes(job);
	struct tpu_query query = tpu_job_query(pass->cluster, job, record, nodes, pass->now);
	struct tpu_explanation explanation;
	struct tpu_text text = { 0 };

	FREE_NULL_BITMAP(nodes);
	tpu_explain(pass->cluster->board, &query, job_ids, &explanation);
	if (slurm_conf.private_data & PRIVATE_DATA_NODES)
		tpu_explanation_summarise_without_hosts(&explanation, &text);
	else
		tpu_explanation_summarise(pass->cluster->inventory, &explanation, OBSTACLES_NAMED,
					  &text);
	tpu_explanation_advise(&explanation, record, &text);
	return tpu_text_take(&text);
}

static bool ask_the_same(const struct pass *pass, const job_record_t *a, const job_record_t *b)
{
	return a->details->min_nodes == b->details->min_nodes && a->qos_id == b->qos_id &&
	       (!pass->limits_matter || a->time_limit == b->time_limit) &&
	       !tpu_clearing_is_for(pass->cluster->clearing, a->job_id) &&
	       !tpu_clearing_is_for(pass->cluster->clearing, b->job_id) &&
	       !xstrcmp(a->admin_comment, b->admin_comment) &&
	       !xstrcmp(a->partition, b->partition) &&
	       !xstrcmp(a->details->features, b->details->features) &&
	       !xstrcmp(a->details->exc_nodes, b->details->exc_nodes) &&
	       !xstrcmp(a->details->req_nodes, b->details->req_nodes);
}

static const char *reason_for(struct pass *pass, job_record_t *job)
{
	const struct tpu_job_record *record;

	for (size_t i = 0; i < pass->n_answers; i++) {
		if (ask_the_same(pass, pass->answers[i].job, job))
			return pass->answers[i].text;
	}
	if (pass->n_answers == MAX_ANSWERS || !(record = tpu_job_peek(job)))
		return NULL;
	pass->answers[pass->n_answers] = (struct answer){ job, explain(pass, job, record) };
	return pass->answers[pass->n_answers++].text;
}

static bool waits_for_hosts(const job_record_t *job, time_t now)
{
	return job->priority && job->details->begin_time <= now &&
	       !(job->bit_flags & JOB_DEPENDENT) && !IS_JOB_COMPLETING(job);
}

static int update_reason(void *item, void *argument)
{
	job_record_t *job = item;
	struct pass *pass = argument;
	const char *reason;

	if (!IS_JOB_PENDING(job) || !job->details || !tpu_job_record_present(job->admin_comment))
		return 0;
	pass->any_pending = true;
	if (!waits_for_hosts(job, pass->now)) {
		tpu_reason_clear(job);
		return 0;
	}
	if (job->system_comment && *job->system_comment && !has_reason(job) &&
	    !tpu_starts_with(job->system_comment, "tpuslice: "))
		return 0;
	reason = reason_for(pass, job);
	if (reason && xstrcmp(reason, job->system_comment) != 0) {
		xfree(job->system_comment);
		job->system_comment = xstrdup(reason);
		last_job_update = pass->now;
	}
	return 0;
}

int64_t tpu_reasons_update(void)
{
	struct pass pass = { .cluster = tpu_cluster(), .now = time(NULL) };
	int64_t started_ms = tpu_now_ms();

	if (pass.cluster) {
		tpu_occupancy_refresh(pass.cluster, pass.now, false);
		tpu_starvation_review(pass.cluster, pass.now);
		for (uint32_t cube = 0; cube < pass.cluster->inventory->n_cubes; cube++)
			pass.limits_matter |= pass.cluster->board->cubes[cube].ending ||
					      pass.cluster->board->cubes[cube].closure;
		list_for_each(job_list, update_reason, &pass);
	}
	for (size_t i = 0; i < pass.n_answers; i++)
		free(pass.answers[i].text);
	/* Slurm makes a job's record a while after job_submit: one empty pass proves nothing. */
	if (atomic_exchange(&is_newly_wanted, false) || pass.any_pending)
		return MAX(INTERVAL_MS, REST_FACTOR * (tpu_now_ms() - started_ms));
	is_planned = false;
	return TPU_NO_VISIT;
}
