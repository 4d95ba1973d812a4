#include "lib/reconcile/match.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/policy/placement/board.h"
#include "lib/policy/recovery/story.h"
#include "lib/reconcile/lock.h"
#include "lib/reconcile/pause.h"
#include "lib/reconcile/warm.h"

#define MAX_FORM_TRIES 3
/* Between tries in an outage. Each reads every cube. */
#define RETRY_MS 1000
#define LONGEST_RETRY_MS 5000
#define RETRY_MS_PER_CUBE 200

static double seconds_since(int64_t start_ms)
{
	return (double)(tpu_now_ms() - start_ms) / 1000;
}

static bool runs_on(const struct tpu_job *job, const char *host)
{
	struct tpu_names hosts = { 0 };
	bool found = false;

	tpu_hostlist_expand(job->hosts, job->n_hosts, &hosts, NULL);

	for (size_t i = 0; !found && i < hosts.count; i++)
		found = strcmp(hosts.items[i], host) == 0;
	tpu_names_clear(&hosts);
	return found;
}

/* For a job whose record is gone or unreadable. Where the tag names no job, its hosts tell. */
static bool may_own(const struct tpu_site *site, const struct tpu_job *job,
		    const struct tpu_slice *slice, struct tpu_owner owner)
{
	const char *host =
		slice->n_hosts ? site->config->inventory.hosts[slice->hosts[0]].name : NULL;

	if (owner.job_id)
		return job->id == owner.job_id;
	return host && (job->record_unreadable || !site->config->allow_plain_jobs) &&
	       runs_on(job, host);
}

static bool is_active(const struct tpu_job *job, bool while_completing)
{
	return tpu_job_holds_hosts(job) || (while_completing && job->completing);
}

bool tpu_job_keeps_slice(const struct tpu_job *job, const char *tag)
{
	return (job->state == TPU_JOB_PENDING || tpu_job_holds_hosts(job)) &&
	       tpu_grant_names(&job->record.next.grant, tag) &&
	       tpu_claim_is_live(&job->record.claim, time(NULL));
}

static bool is_granted(const struct tpu_jobs *jobs, const char *tag, bool while_completing)
{
	for (size_t i = 0; i < jobs->count; i++) {
		const struct tpu_job *job = &jobs->items[i];

		if ((is_active(job, while_completing) &&
		     tpu_grant_names(&job->record.grant, tag)) ||
		    tpu_job_keeps_slice(job, tag))
			return true;
	}
	return false;
}

static bool is_wanted(const struct tpu_site *site, const struct tpu_jobs *jobs,
		      const struct tpu_slice *slice, struct tpu_owner owner, bool while_completing)
{
	bool wanted = is_granted(jobs, slice->owner, while_completing);

	for (size_t i = 0; !wanted && i < jobs->count; i++) {
		const struct tpu_job *job = &jobs->items[i];

		wanted = !job->has_record && is_active(job, while_completing) &&
			 may_own(site, job, slice, owner);
	}
	return wanted;
}

bool tpu_slice_is_orphan(const struct tpu_site *site, const struct tpu_jobs *jobs,
			 const struct tpu_slice *slice)
{
	struct tpu_owner owner;

	return tpu_owner_parse(site->controller.cluster, slice->owner, &owner) &&
	       !is_wanted(site, jobs, slice, owner, true);
}

static enum tpu_status deform_unless_wanted(const struct tpu_site *site,
					    const struct tpu_slice *slice, struct tpu_owner owner,
					    bool is_news, int64_t deadline_ms,
					    struct tpu_error *err)
{
	struct tpu_jobs jobs;
	enum tpu_status status = tpu_jobs_load(&jobs, err);

	if (status == TPU_OK && is_wanted(site, &jobs, slice, owner, false))
		status = tpu_fail(err, TPU_CONFLICT, "slice %s is in use", slice->owner);
	tpu_jobs_clear(&jobs);
	if (status == TPU_OK)
		status = tpu_fabric_deform(site->fabric, slice, 1, deadline_ms, err);
	if (status != TPU_OK || !is_news)
		return status;
	tpu_slice_forget_warm(site, slice);
	tpu_site_record(site, (struct tpu_event){ .kind = TPU_EVENT_DEFORM, .job = owner.job_id },
			"deformed %s: its attempt had ended", slice->owner);
	return TPU_OK;
}

enum tpu_status tpu_slice_remove_orphan(const struct tpu_site *site, const struct tpu_slice *slice,
					int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_owner owner;
	enum tpu_status status;
	bool is_news;
	int lock;

	if (!tpu_owner_parse(site->controller.cluster, slice->owner, &owner))
		return tpu_fail(err, TPU_CONFLICT,
				"a slice that this cluster did not form (%s) is in the way",
				slice->owner[0] ? slice->owner : "no name");
	/* Whoever holds the lock is most likely deforming it, and will say so. */
	is_news = tpu_slices_lock(site, slice, 1, 0, &lock, err) == TPU_OK;
	status = is_news ? TPU_OK : tpu_slices_lock(site, slice, 1, deadline_ms, &lock, err);
	if (status != TPU_OK)
		return status;
	status = deform_unless_wanted(site, slice, owner, is_news, deadline_ms, err);
	close(lock);
	return status;
}

static bool overlaps(const struct tpu_slice *slice, const uint16_t *hosts)
{
	for (size_t i = 0; i < slice->n_hosts; i++)
		if (tpu_hosts_contain(hosts, slice->hosts[i]))
			return true;
	return false;
}

static bool is_among(const struct tpu_granted *granted, const struct tpu_slice *slice)
{
	for (size_t i = 0; i < granted->n_slices; i++)
		if (strcmp(granted->slices[i].owner, slice->owner) == 0)
			return true;
	return false;
}

/* After TPU_CONFLICT, blamed has the hosts of the slice that must stay. */
static enum tpu_status clear_way(const struct tpu_site *site, const struct tpu_granted *granted,
				 int64_t deadline_ms, uint16_t *blamed, struct tpu_error *err)
{
	size_t mask_bytes = site->config->inventory.n_cubes * sizeof(*blamed);
	const struct tpu_slice *obstacle = NULL;
	struct tpu_survey survey = { 0 };
	enum tpu_status status =
		tpu_fabric_survey_for(site->fabric, TPU_SURVEY_SLICES, granted->cubes,
				      granted->n_cubes, deadline_ms, &survey, err);

	for (size_t i = 0; i < granted->n_hosts; i++)
		tpu_hosts_add(blamed, granted->hosts[i]);
	for (size_t i = 0; status == TPU_OK && i < survey.n_slices; i++) {
		obstacle = &survey.slices[i].slice;
		if (overlaps(obstacle, blamed) && !is_among(granted, obstacle))
			status = tpu_slice_remove_orphan(site, obstacle, deadline_ms, err);
	}
	memset(blamed, 0, mask_bytes);
	for (size_t i = 0; status == TPU_CONFLICT && obstacle && i < obstacle->n_hosts; i++)
		tpu_hosts_add(blamed, obstacle->hosts[i]);
	tpu_survey_clear(&survey);
	return status;
}

static enum tpu_status form_locked(const struct tpu_site *site, const struct tpu_job *job,
				   const struct tpu_granted *granted, int64_t deadline_ms,
				   uint16_t *blamed, struct tpu_error *err)
{
	struct tpu_job fresh;
	/* The epilog of a job that is cancelled at once may have come and gone before the lock. */
	enum tpu_status status = tpu_job_load_attempt(job->id, job->restart_count, &fresh, err);

	tpu_job_clear(&fresh);
	for (int n_tries = 1; status == TPU_OK; n_tries++) {
		status = tpu_fabric_form(site->fabric, granted->slices, granted->n_slices,
					 deadline_ms, blamed, err);
		if (status != TPU_CONFLICT || n_tries == MAX_FORM_TRIES)
			break;
		status = clear_way(site, granted, deadline_ms, blamed, err);
	}
	return status;
}

static void await_next_try(int64_t since_ms, const struct tpu_granted *granted)
{
	int64_t pause_ms = MAX(RETRY_MS, MIN((tpu_now_ms() - since_ms) / 4, LONGEST_RETRY_MS));

	tpu_sleep_ms(MAX(pause_ms, (int64_t)granted->n_cubes * RETRY_MS_PER_CUBE));
}

static void tell_of_outage(const struct tpu_site *site, const struct tpu_job *job, bool is_news,
			   const struct tpu_error *why)
{
	/* Under PrivateData the cause may name hosts that its reader is not to see. */
	char *reason =
		tpu_format(TPU_REASON_OUTAGE "%s%s", site->controller.hides_nodes ? "" : ": ",
			   site->controller.hides_nodes ? "" : why->text);

	tpu_jobs_annotate(job->id, &(struct tpu_note){ job->id, .reason = reason }, 1, NULL);
	if (is_news)
		tpu_site_log(site, job->id, "waiting for the fabric: %s", why->text);
	free(reason);
}

static bool has_formed_since(const struct tpu_job *job, const char *pod, time_t since)
{
	const struct tpu_attempt *attempt = tpu_history_back(&job->record.history, 0);
	const struct tpu_grant *grant = &job->record.grant;

	return attempt && attempt->start > since && attempt->ready && grant->n_slices &&
	       !grant->slices->reused && strcmp(grant->slices->pod, pod) == 0;
}

static bool forms_for_others(const struct tpu_pod *pod, time_t since)
{
	struct tpu_jobs jobs;
	bool forms = false;

	if (tpu_jobs_load(&jobs, NULL) != TPU_OK)
		return false;
	for (size_t i = 0; i < jobs.count; i++)
		forms |= has_formed_since(&jobs.items[i], pod->name, since);
	tpu_jobs_clear(&jobs);
	return forms;
}

/* It is no outage. Hosts are blamed only within one cube: among several, any may be at fault. */
static enum tpu_status give_up(const struct tpu_site *site, const struct tpu_granted *granted,
			       uint16_t *blamed, struct tpu_error *err)
{
	tpu_fabric_deform(site->fabric, granted->slices, granted->n_slices,
			  tpu_now_ms() + site->config->deform_timeout_s * 1000LL,
			  &(struct tpu_error){ 0 });
	if (granted->n_cubes == 1)
		for (size_t i = 0; i < granted->n_hosts; i++)
			tpu_hosts_add(blamed, granted->hosts[i]);
	return tpu_fail(err, granted->n_cubes == 1 ? TPU_HARDWARE : TPU_IO,
			"the fabric forms other slices, but not this one: %s", err->text);
}

/* After FormTimeout, a job that can be requeued waits in the queue instead, where it costs nothing.
 */
static enum tpu_status form_despite_outages(const struct tpu_site *site, const struct tpu_job *job,
					    const struct tpu_granted *granted, uint16_t *blamed,
					    struct tpu_error *err)
{
	int64_t timeout_ms = site->config->form_timeout_s * 1000LL;
	int64_t review_ms = tpu_now_ms() + timeout_ms;
	uint16_t *hosts = tpu_granted_masks(&site->config->inventory, granted);
	struct tpu_pause pause = { 0 };
	enum tpu_status status;

	while ((status = form_locked(site, job, granted, tpu_now_ms() + timeout_ms, blamed, err)) ==
	       TPU_UNAVAILABLE) {
		bool is_news = !pause.marked_ms;

		if (tpu_pause_extend(site, &pause, hosts))
			tell_of_outage(site, job, is_news, err);
		if (pause.marked_ms && tpu_now_ms() >= review_ms) {
			/* A job that began in the first half may have formed before an outage. */
			time_t since =
				time(NULL) - MIN(timeout_ms, tpu_now_ms() - pause.since_ms) / 2000;

			if (forms_for_others(granted->slices->pod, since))
				status = give_up(site, granted, blamed, err);
			if (job->requeue || status != TPU_UNAVAILABLE)
				break;
			review_ms = tpu_now_ms() + timeout_ms / 2;
		}
		await_next_try(pause.since_ms, granted);
	}
	if (status != TPU_UNAVAILABLE)
		tpu_pause_end(site, &pause, hosts);
	free(hosts);
	return status;
}

static const char *hosts_of(const struct tpu_grant *grant, const char *owner)
{
	const struct tpu_granted_slice *slice = tpu_grant_find_tag(grant, owner);

	return slice ? slice->hosts : NULL;
}

/* These lines tell `tpuslice report` of the attempt even if no watcher runs. */
static struct tpu_event slice_event(enum tpu_event_kind kind, const struct tpu_job *job,
				    const char *owner)
{
	const struct tpu_grant *grant = &job->record.grant;
	struct tpu_event event = tpu_event_of_job(
		kind, job, tpu_history_find(&job->record.history, grant->restart_count));

	event.hosts = hosts_of(grant, owner);
	return event;
}

enum tpu_status tpu_slices_form(const struct tpu_site *site, const struct tpu_job *job,
				const struct tpu_granted *granted, uint16_t *blamed,
				struct tpu_error *err)
{
	const struct tpu_grant *grant = &job->record.grant;
	int64_t start_ms = tpu_now_ms();
	int64_t deadline_ms = start_ms + site->config->form_timeout_s * 1000LL;
	int lock;
	enum tpu_status status =
		tpu_slices_lock(site, granted->slices, granted->n_slices, deadline_ms, &lock, err);

	if (status != TPU_OK)
		return status;
	for (uint32_t i = 0; i < grant->n_slices; i++)
		if (grant->slices[i].reused)
			tpu_slice_forget_warm(site, &granted->slices[i]);
	status = form_despite_outages(site, job, granted, blamed, err);
	close(lock);
	for (uint32_t i = 0; status == TPU_OK && i < grant->n_slices; i++)
		tpu_site_record(site, slice_event(TPU_EVENT_FORM, job, grant->slices[i].name.text),
				"formed %s in %.1f s: %s on %s", grant->slices[i].name.text,
				seconds_since(start_ms), tpu_shape_name(grant->shape).text,
				grant->slices[i].hosts);
	return status;
}

enum tpu_status tpu_slices_form_ahead(const struct tpu_site *site, const struct tpu_job *job,
				      const struct tpu_granted *granted, uint16_t *blamed,
				      struct tpu_error *err)
{
	int64_t start_ms = tpu_now_ms();
	int64_t deadline_ms = start_ms + site->config->form_timeout_s * 1000LL;
	int lock;
	enum tpu_status status =
		tpu_slices_lock(site, granted->slices, granted->n_slices, deadline_ms, &lock, err);

	if (status != TPU_OK)
		return status;
	status = form_locked(site, job, granted, deadline_ms, blamed, err);
	close(lock);
	for (size_t i = 0; status == TPU_OK && i < granted->n_slices; i++)
		tpu_site_record(site,
				(struct tpu_event){ .kind = TPU_EVENT_FORM,
						    .job = job->id,
						    .hosts = hosts_of(&job->record.next.grant,
								      granted->slices[i].owner) },
				"formed %s in %.1f s, ahead of its move", granted->slices[i].owner,
				seconds_since(start_ms));
	return status;
}

/*
 * Copies into cold the slices that must go: not those kept warm, nor one that a later job has taken
 * over, as can happen when a restart of slurmctld runs an epilog again.
 */
static enum tpu_status find_cold(const struct tpu_site *site, const struct tpu_job *job,
				 const struct tpu_granted *granted, struct tpu_slice *cold,
				 size_t *n_cold, struct tpu_error *err)
{
	const struct tpu_attempt *attempt = tpu_history_back(&job->record.history, 0);
	bool may_linger = !attempt || !tpu_cause_is(attempt->cause, TPU_RESTARTS);
	struct tpu_jobs jobs = { 0 };
	enum tpu_status status = TPU_OK;

	for (size_t i = 0; status == TPU_OK && i < granted->n_slices; i++) {
		const struct tpu_slice *slice = &granted->slices[i];

		if (tpu_job_keeps_slice(job, slice->owner)) {
			tpu_site_record(site, slice_event(TPU_EVENT_KEEP, job, slice->owner),
					"kept %s formed for its restart", slice->owner);
			continue;
		}
		if (may_linger && tpu_slice_keep_warm(site, slice)) {
			tpu_site_record(site, slice_event(TPU_EVENT_KEEP, job, slice->owner),
					"kept %s warm for %u s", slice->owner,
					site->config->slice_linger_s);
			continue;
		}
		if ((site->config->slice_linger_s ||
		     (attempt && tpu_cause_is(attempt->cause, TPU_OWN_FAULT | TPU_MOVES))) &&
		    !jobs.items)
			status = tpu_jobs_load(&jobs, err);
		if (is_granted(&jobs, slice->owner, false))
			continue;
		cold[(*n_cold)++] = *slice;
		/* Its prolog may never have taken the mark off, or an earlier epilog set it. */
		if (job->record.grant.slices[i].reused ||
		    (may_linger && site->config->slice_linger_s))
			tpu_slice_forget_warm(site, slice);
	}
	tpu_jobs_clear(&jobs);
	return status;
}

static enum tpu_status deform_despite_outages(const struct tpu_site *site,
					      const struct tpu_granted *granted,
					      const struct tpu_slice *slices, size_t n_slices,
					      struct tpu_error *err)
{
	int64_t start_ms = tpu_now_ms();
	int64_t deadline_ms = start_ms + site->config->deform_timeout_s * 1000LL;
	enum tpu_status status;

	while ((status = tpu_fabric_deform(site->fabric, slices, n_slices, deadline_ms, err)) ==
		       TPU_UNAVAILABLE &&
	       tpu_now_ms() + LONGEST_RETRY_MS < deadline_ms)
		await_next_try(start_ms, granted);
	return status;
}

enum tpu_status tpu_slices_release(const struct tpu_site *site, const struct tpu_job *job,
				   const struct tpu_granted *granted, size_t *n_cold,
				   struct tpu_error *err)
{
	const struct tpu_attempt *attempt = tpu_history_back(&job->record.history, 0);
	struct tpu_slice *cold = tpu_alloc(granted->n_slices, sizeof(*cold));
	int64_t start_ms = tpu_now_ms();
	int64_t timeout_ms = site->config->deform_timeout_s * 1000LL;
	int64_t prolog_end_ms = start_ms + site->config->form_timeout_s * 1000LL + timeout_ms;
	enum tpu_status status;
	int lock;

	*n_cold = 0;
	status = tpu_slices_lock(site, granted->slices, granted->n_slices, prolog_end_ms, &lock,
				 err);
	if (status == TPU_OK) {
		status = find_cold(site, job, granted, cold, n_cold, err);
		if (status == TPU_OK && *n_cold)
			status = deform_despite_outages(site, granted, cold, *n_cold, err);
		close(lock);
	}
	for (size_t i = 0; status == TPU_OK && i < *n_cold; i++)
		tpu_site_record(site, slice_event(TPU_EVENT_DEFORM, job, cold[i].owner),
				"deformed %s in %.1f s: %s", cold[i].owner, seconds_since(start_ms),
				attempt ? tpu_attempt_why(attempt) : "the job ended");
	free(cold);
	return status;
}
