#include "lib/reconcile/post_mortem.h"

#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/policy/placement/board.h"
#include "lib/reconcile/extra.h"
#include "lib/reconcile/hosts.h"
#include "lib/reconcile/lock.h"

/* For how long an answer is waited for. Even then, silence accuses nobody. */
#define PATIENCE_S 60
#define RETRY_MS 1000
#define REQUEUE_TRIES 5
/* Between looks at the hosts, each of which reads every cube. */
#define LOOK_MS 3000
#define LOOK_MS_PER_CUBE 500
#define VERDICT_MS 10000
#define VERDICT_POLL_MS 200

struct inquest {
	const struct tpu_site *site;
	const struct tpu_job *job;
	const struct tpu_granted *granted;
	struct tpu_evidence *evidence; /* beside granted->hosts */
	bool slice_failed;
	bool has_looked;
	bool is_sure; /* of every host, after the latest look */
};

size_t tpu_post_mortem_drop_notices(struct tpu_job_fault *faults, size_t n_faults)
{
	size_t n_kept = 0;

	for (size_t i = 0; i < n_faults; i++)
		if (faults[i].outage != TPU_OUTAGE_PREEMPTING)
			faults[n_kept++] = faults[i];
	return n_kept;
}

/* Its user may have requeued it, or another process reached a verdict. TPU_IO: no answer. */
static enum tpu_status check_due(const struct tpu_job *job)
{
	struct tpu_job fresh;
	enum tpu_status status = tpu_job_load(job->id, &fresh, NULL);

	if (status == TPU_OK &&
	    (fresh.restart_count != job->restart_count || !tpu_job_may_hide_fault(&fresh)))
		status = TPU_NOT_FOUND;
	tpu_job_clear(&fresh);
	return status;
}

static bool is_still_due(const struct tpu_job *job)
{
	enum tpu_status status = check_due(job);

	return status == TPU_OK || status == TPU_IO;
}

static void mark_freed(struct tpu_node_record *record, const void *job)
{
	record->freed = MAX(record->freed, ((const struct tpu_job *)job)->end_time);
}

static void mark_blamed(struct tpu_node_record *record, const void *job)
{
	record->blamed = ((const struct tpu_job *)job)->end_time;
}

static void remove_marks(struct tpu_node_record *record, const void *job)
{
	if (record->freed <= ((const struct tpu_job *)job)->end_time)
		record->freed = 0;
	if (record->blamed <= ((const struct tpu_job *)job)->end_time)
		record->blamed = 0;
}

static void leave_word(const struct tpu_site *site, const struct tpu_job *job,
		       const struct tpu_granted *granted, tpu_record_edit *edit)
{
	uint16_t *hosts = tpu_granted_masks(&site->config->inventory, granted);

	tpu_extra_edit(site, hosts, edit, job, NULL);
	free(hosts);
}

/* Its dependants start when the epilog ends, so slurmctld must have read the word by then. */
static void deny_completion(const struct tpu_site *site, const struct tpu_job *job,
			    const struct tpu_granted *granted)
{
	int64_t deadline_ms = tpu_now_ms() + VERDICT_MS;

	leave_word(site, job, granted, mark_blamed);
	while (is_still_due(job) && tpu_now_ms() < deadline_ms)
		tpu_sleep_ms(VERDICT_POLL_MS);
	leave_word(site, job, granted, remove_marks);
}

/* No update reaches a job that has ended, so the requeue comes first. */
static enum tpu_status requeue(const struct tpu_job *job, const struct tpu_patch *patch,
			       struct tpu_error *err)
{
	enum tpu_status status;

	if (!job->requeue)
		return tpu_fail(err, TPU_CONFLICT, "the job may not be requeued");
	/* Only the reply may have been lost, so each further try needs slurmctld's word. */
	status = tpu_job_requeue(job->id, err);
	for (int n_tries = 1; status == TPU_IO && n_tries < REQUEUE_TRIES; n_tries++) {
		tpu_sleep_ms(RETRY_MS);
		status = check_due(job);
		if (status == TPU_OK)
			status = tpu_job_requeue(job->id, err);
		else if (status != TPU_IO)
			status = TPU_OK;
	}
	return status == TPU_OK ? tpu_job_patch(job->id, patch, err) : status;
}

void tpu_post_mortem_conclude(const struct tpu_site *site, const struct tpu_job *job,
			      const struct tpu_granted *granted, struct tpu_patch patch)
{
	char name[sizeof("verdict 4294967295")];
	struct tpu_error err;
	int lock;

	patch.restart_count = job->record.grant.restart_count;
	patch.post_mortem = true;
	/* A second requeue would end the attempt that the first has started. */
	snprintf(name, sizeof(name), "verdict %u", job->id);
	if (tpu_name_lock(site, name, tpu_now_ms() + VERDICT_MS, &lock, &err) == TPU_NOT_NOW)
		return;
	if (is_still_due(job)) {
		if (requeue(job, &patch, &err) == TPU_OK)
			tpu_site_record(site,
					(struct tpu_event){ .kind = TPU_EVENT_INTERRUPT,
							    .job = job->id,
							    .cause = tpu_cause_name(patch.cause) },
					"ending attempt %u: %s", patch.restart_count, patch.detail);
		else
			tpu_site_log(site, job->id, "%s, but %s", patch.detail, err.text);
		if (job->state == TPU_JOB_COMPLETED && is_still_due(job))
			deny_completion(site, job, granted);
	}
	if (lock >= 0)
		close(lock);
}

/* The patch has no cause if the job's partitions are fit. */
static struct tpu_patch mark_unfit_hosts(const struct inquest *inquest,
					 const struct tpu_survey *survey)
{
	const struct tpu_inventory *inventory = &inquest->site->config->inventory;
	const struct tpu_granted *granted = inquest->granted;
	uint16_t *unfit = tpu_alloc(inventory->n_cubes, sizeof(*unfit));
	struct tpu_patch patch = { 0 };

	for (size_t i = 0; i < granted->n_hosts; i++) {
		uint32_t host = granted->hosts[i], cube = host / TPU_CUBE_HOSTS;
		uint8_t from = survey->cubes[cube].unfit_from[host % TPU_CUBE_HOSTS];

		if (!from || from > granted->slices->n_hosts)
			continue;
		tpu_hosts_add(unfit, host);
		patch.cause = TPU_CAUSE_HARDWARE;
		snprintf(patch.detail, sizeof(patch.detail), "a fault between the hosts of cube %s",
			 inventory->cubes[cube].name);
	}
	if (patch.cause)
		tpu_hosts_mark_unfit(inquest->site, inquest->job->id, unfit,
				     granted->slices->n_hosts);
	free(unfit);
	return patch;
}

/* Keeps jobs off what it finds. The patch has no cause if that is nothing. */
static struct tpu_patch look_at_hosts(struct inquest *inquest)
{
	const struct tpu_site *site = inquest->site;
	const struct tpu_granted *granted = inquest->granted;
	struct tpu_job_fault *faults = tpu_alloc(granted->n_hosts, sizeof(*faults));
	struct tpu_survey survey;
	struct tpu_patch patch;
	struct tpu_error err;
	size_t n_faults = 0;

	inquest->is_sure = tpu_fabric_survey_for(site->fabric, TPU_SURVEY_HEALTH, granted->cubes,
						 granted->n_cubes, tpu_now_ms() + PATIENCE_S * 1000,
						 &survey, &err) == TPU_OK;
	for (size_t i = 0; i < granted->n_hosts; i++) {
		uint32_t host = granted->hosts[i];
		enum tpu_host_state state =
			survey.cubes[host / TPU_CUBE_HOSTS].hosts[host % TPU_CUBE_HOSTS];
		enum tpu_outage outage = tpu_outage_of_host(state);

		if (tpu_judge(&inquest->evidence[i], tpu_word_of_host(state), false,
			      tpu_now_ms()) != TPU_JUDGED_BROKEN)
			inquest->is_sure &= !inquest->evidence[i].n_doubts;
		else if (tpu_outage_breaks_jobs(outage))
			faults[n_faults++] =
				(struct tpu_job_fault){ .host = host, .outage = outage };
	}
	if (n_faults)
		tpu_hosts_drain(site, inquest->job->id, faults, n_faults);
	if (!inquest->slice_failed)
		n_faults = tpu_post_mortem_drop_notices(faults, n_faults);
	patch = n_faults ? tpu_faults_describe(&site->config->inventory, faults, n_faults)
			 : mark_unfit_hosts(inquest, &survey);
	tpu_survey_clear(&survey);
	free(faults);
	return patch;
}

/* A slice that is gone accuses nobody: an earlier run of the epilog may have deformed it. */
static bool has_failed(const struct tpu_site *site, const struct tpu_slice *slice,
		       int64_t deadline_ms)
{
	enum tpu_slice_state state;
	struct tpu_error err;

	while (tpu_fabric_probe(site->fabric, slice, deadline_ms, &state, &err) != TPU_OK &&
	       tpu_now_ms() + RETRY_MS < deadline_ms)
		tpu_sleep_ms(RETRY_MS);
	return state == TPU_SLICE_FAILED;
}

struct tpu_patch tpu_post_mortem_examine(const struct tpu_site *site, const struct tpu_job *job,
					 const struct tpu_granted *granted, int64_t patience_ms)
{
	struct inquest inquest = { site, job, .granted = granted, .slice_failed = true };
	int64_t deadline_ms = tpu_now_ms() + patience_ms;
	struct tpu_patch patch;
	size_t i = 0;

	while (i < granted->n_slices && !has_failed(site, &granted->slices[i], deadline_ms))
		i++;
	if (i == granted->n_slices)
		return (struct tpu_patch){ 0 };
	inquest.evidence = tpu_alloc(granted->n_hosts, sizeof(*inquest.evidence));
	patch = look_at_hosts(&inquest);
	free(inquest.evidence);
	return patch.cause ? patch
			   : (struct tpu_patch){ .cause = TPU_CAUSE_HARDWARE,
						 .detail = TPU_SLICE_FAILED_DETAIL };
}

bool tpu_post_mortem_slices(const struct tpu_site *site, const struct tpu_job *job,
			    const struct tpu_granted *granted)
{
	struct tpu_patch patch = tpu_post_mortem_examine(site, job, granted, PATIENCE_S * 1000);

	if (patch.cause)
		tpu_post_mortem_conclude(site, job, granted, patch);
	return patch.cause;
}

void tpu_post_mortem_hosts(const struct tpu_site *site, const struct tpu_job *job,
			   const struct tpu_granted *granted)
{
	struct inquest inquest = { site, job, .granted = granted };
	int64_t look_ms = MAX(LOOK_MS, (int64_t)granted->n_cubes * LOOK_MS_PER_CUBE);
	/* end_time has lost up to a second. */
	time_t until = job->end_time + site->config->fault_grace_s + 1;
	bool can_change = job->requeue || job->state == TPU_JOB_COMPLETED;
	struct tpu_patch patch = { 0 };
	bool is_last = false;

	if (!site->config->fault_grace_s || !can_change ||
	    time(NULL) > until + site->config->deform_timeout_s)
		return;
	inquest.evidence = tpu_alloc(granted->n_hosts, sizeof(*inquest.evidence));
	leave_word(site, job, granted, mark_freed);
	for (time_t give_up = MAX(until, time(NULL)) + PATIENCE_S;
	     !patch.cause && !(is_last && inquest.is_sure) && time(NULL) < give_up &&
	     is_still_due(job);) {
		/* The first look of a small job comes at once; a large one can afford only a few.
		 */
		if (inquest.has_looked || look_ms > LOOK_MS)
			tpu_sleep_ms(is_last ? look_ms
					     : MAX(0, MIN(look_ms, (until - time(NULL)) * 1000)));
		is_last = time(NULL) >= until;
		patch = look_at_hosts(&inquest);
		inquest.has_looked = true;
	}
	if (patch.cause)
		tpu_post_mortem_conclude(site, job, granted, patch);
	leave_word(site, job, granted, remove_marks);
	free(inquest.evidence);
}
