/* Finds the running jobs that a survey shows on broken hardware, and hands them to recovery. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/reconcile/fault.h"
#include "lib/reconcile/post_mortem.h"
#include "tools/tpuslice/watch/watcher.h"

/* For how long after a slice has failed a fault of one of its hosts is taken for the cause. */
#define BLAME_MS 60000

/* faults has room for every host. */
static size_t blame_hosts(const uint32_t *hosts, size_t n_hosts, const struct tpu_survey *survey,
			  struct tpu_job_fault *faults)
{
	size_t n_faults = 0;

	for (size_t i = 0; i < n_hosts; i++) {
		uint32_t host = hosts[i];
		const struct tpu_cube_survey *cube = &survey->cubes[host / TPU_CUBE_HOSTS];
		enum tpu_outage outage = tpu_outage_of_host(cube->hosts[host % TPU_CUBE_HOSTS]);

		if (cube->answered && tpu_outage_breaks_jobs(outage))
			faults[n_faults++] =
				(struct tpu_job_fault){ .host = host, .outage = outage };
	}
	return n_faults;
}

/* The job may have ended since it was read, and its epilog be deforming the slice. */
static bool still_runs(const struct tpu_job *job)
{
	struct tpu_job fresh;
	bool runs = tpu_job_load_attempt(job->id, job->restart_count, &fresh, NULL) == TPU_OK;

	tpu_job_clear(&fresh);
	return runs;
}

/* A reply that leaves out a slice's hosts says nothing of the slice. */
static bool is_left_out(const struct tpu_slice *slice, const struct tpu_survey *survey)
{
	for (size_t i = 0; i < slice->n_hosts && i < TPU_CUBE_HOSTS; i++)
		if (survey->cubes[slice->hosts[i] / TPU_CUBE_HOSTS]
			    .hosts[slice->hosts[i] % TPU_CUBE_HOSTS] == TPU_HOST_UNKNOWN)
			return true;
	return false;
}

static bool blame_slice(struct tpu_watcher *watcher, const struct tpu_job *job,
			const struct tpu_slice *slice, const struct tpu_survey *survey,
			struct tpu_job_fault *fault)
{
	const struct tpu_seen_slice *seen = NULL;

	if (slice->pod->fabric == TPU_FABRIC_STATIC ||
	    !survey->cubes[slice->hosts[0] / TPU_CUBE_HOSTS].answered)
		return false;
	for (size_t i = 0; !seen && i < survey->n_slices; i++)
		if (strcmp(survey->slices[i].slice.owner, slice->owner) == 0)
			seen = &survey->slices[i];
	if ((seen ? seen->state == TPU_SLICE_DEFORMING && !still_runs(job)
		  : is_left_out(slice, survey)) ||
	    !tpu_watch_finds_broken(watcher, slice, seen))
		return false;
	*fault = (struct tpu_job_fault){ .host = TPU_NO_HOST, .outage = TPU_OUTAGE_UNHEALTHY };
	tpu_copy(fault->message, sizeof(fault->message),
		 seen && seen->state == TPU_SLICE_FAILED ? seen->message
							 : "it is no longer formed");
	return true;
}

static void announce(struct tpu_watcher *watcher, const struct tpu_job_fault *fault)
{
	uint64_t attempt = (uint64_t)fault->job_id << 32 | fault->restart_count;

	for (size_t i = 0; i < TPU_COUNT(watcher->announced_attempts); i++)
		if (watcher->announced_attempts[i] == attempt)
			return;
	watcher->announced_attempts[watcher->n_announced++ %
				    TPU_COUNT(watcher->announced_attempts)] = attempt;
	tpu_watch_log(watcher, "would end the attempt of job %u: %s", fault->job_id,
		      tpu_outage_name(fault->outage));
}

/* jobs, if not NULL, saves telling slurmctld what it knows. */
static void report(struct tpu_watcher *watcher, const struct tpu_jobs *jobs, uint32_t job_id,
		   uint32_t restart_count, struct tpu_job_fault *faults, size_t n_faults)
{
	struct tpu_error err;

	for (size_t i = 0; i < n_faults; i++) {
		faults[i].job_id = job_id;
		faults[i].restart_count = restart_count;
	}
	if (n_faults && watcher->report_only)
		announce(watcher, faults);
	else if (tpu_faults_report(&watcher->site, jobs ? jobs : &(struct tpu_jobs){ 0 }, faults,
				   n_faults, &err) != TPU_OK)
		tpu_watch_note(watcher, TPU_TROUBLE_SLURM, &err);
}

/* The job's record soon names other hosts, so those of this attempt are kept here. */
static void await_blame(struct tpu_watcher *watcher, const struct tpu_job *job)
{
	const struct tpu_grant *grant = &job->record.grant;
	struct tpu_unblamed *entry = NULL;
	struct tpu_granted granted;

	for (size_t i = 0; i < TPU_MAX_UNBLAMED; i++) {
		struct tpu_unblamed *other = &watcher->tables.unblamed[i];

		if (other->job_id == job->id && other->restart_count == grant->restart_count)
			return;
		if (!entry || other->until_ms < entry->until_ms)
			entry = other;
	}
	if (tpu_granted_resolve(&watcher->site.config->inventory, grant, &granted, NULL) ==
	    TPU_OK) {
		free(entry->hosts);
		*entry = (struct tpu_unblamed){ job->id, grant->restart_count,
						tpu_now_ms() + BLAME_MS,
						tpu_alloc(granted.n_hosts, sizeof(uint32_t)),
						granted.n_hosts };
		memcpy(entry->hosts, granted.hosts, granted.n_hosts * sizeof(uint32_t));
		for (size_t i = 0; i < granted.n_cubes; i++)
			tpu_turn_stir(&watcher->tables.turns[granted.cubes[i]], tpu_now_ms());
	}
	tpu_granted_clear(&granted);
}

static void blame_late(struct tpu_watcher *watcher, struct tpu_unblamed *entry,
		       const struct tpu_survey *survey)
{
	struct tpu_job_fault *faults = tpu_alloc(entry->n_hosts, sizeof(*faults));
	size_t n_faults = blame_hosts(entry->hosts, entry->n_hosts, survey, faults);

	report(watcher, NULL, entry->job_id, entry->restart_count, faults, n_faults);
	if (n_faults) {
		tpu_watch_explain_ending(watcher, entry->hosts, entry->n_hosts);
		free(entry->hosts);
		entry->hosts = NULL;
	}
	free(faults);
}

/* Such a host is drained in the next round. A job that ended before that could restart on it. */
static bool blames_a_changed_host(const struct tpu_watcher *watcher,
				  const struct tpu_job_fault *faults, size_t n_faults)
{
	for (size_t i = 0; i < n_faults; i++)
		if (watcher->tables.hosts[faults[i].host].changed_round == watcher->round)
			return !watcher->once;
	return false;
}

static void check_job(struct tpu_watcher *watcher, const struct tpu_job *job,
		      const struct tpu_granted *granted, const struct tpu_survey *survey)
{
	struct tpu_job_fault *faults = tpu_alloc(granted->n_hosts, sizeof(*faults));
	size_t n_faults = blame_hosts(granted->hosts, granted->n_hosts, survey, faults);

	if (blames_a_changed_host(watcher, faults, n_faults)) {
		free(faults);
		return;
	}
	for (size_t i = 0; !n_faults && i < granted->n_slices; i++)
		n_faults = blame_slice(watcher, job, &granted->slices[i], survey, faults);
	report(watcher, &watcher->jobs, job->id, job->record.grant.restart_count, faults, n_faults);
	if (n_faults && faults->host == TPU_NO_HOST)
		await_blame(watcher, job);
	free(faults);
}

static bool has_just_ended_unblamed(const struct tpu_job *job)
{
	const struct tpu_attempt *attempt = tpu_history_back(&job->record.history, 0);

	return attempt &&
	       (tpu_detail_is_vague(attempt->detail) ||
		(job->state == TPU_JOB_PENDING && tpu_cause_is(attempt->cause, TPU_OWN_FAULT))) &&
	       time(NULL) - attempt->end < BLAME_MS / 1000;
}

/* Its epilog looks too, but less often, and may have been killed. */
static bool is_in_grace(const struct tpu_watcher *watcher, const struct tpu_job *job)
{
	return !watcher->report_only && job->has_record && job->requeue &&
	       tpu_job_may_hide_fault(job) &&
	       time(NULL) < job->end_time + watcher->site.config->fault_grace_s;
}

static void check_failed_job(struct tpu_watcher *watcher, const struct tpu_job *job,
			     const struct tpu_survey *survey)
{
	const struct tpu_inventory *inventory = &watcher->site.config->inventory;
	struct tpu_job_fault *faults;
	struct tpu_granted granted;
	size_t n_faults;

	tpu_granted_resolve(inventory, &job->record.grant, &granted, NULL);
	faults = tpu_alloc(granted.n_hosts, sizeof(*faults));
	n_faults = tpu_post_mortem_drop_notices(
		faults, blame_hosts(granted.hosts, granted.n_hosts, survey, faults));
	if (n_faults)
		tpu_post_mortem_conclude(&watcher->site, job, &granted,
					 tpu_faults_describe(inventory, faults, n_faults));
	free(faults);
	tpu_granted_clear(&granted);
}

/* Slurm forgets that a job is configuring when it suspends it. */
static bool is_forming(const struct tpu_job *job)
{
	return job->configuring || (job->record.recovery.phase == TPU_PHASE_FORMING && !job->cron);
}

/* A job that is still forming is its prolog's business. */
void tpu_watch_check_jobs(struct tpu_watcher *watcher, const struct tpu_survey *survey)
{
	for (size_t i = 0; i < watcher->jobs.count; i++) {
		const struct tpu_job *job = &watcher->jobs.items[i];

		if (watcher->granted[i].n_slices && !is_forming(job))
			check_job(watcher, job, &watcher->granted[i], survey);
		else if (has_just_ended_unblamed(job))
			await_blame(watcher, job);
		else if (is_in_grace(watcher, job))
			check_failed_job(watcher, job, survey);
	}
	for (size_t i = 0; i < TPU_MAX_UNBLAMED; i++) {
		struct tpu_unblamed *entry = &watcher->tables.unblamed[i];

		if (entry->hosts && tpu_now_ms() < entry->until_ms)
			blame_late(watcher, entry, survey);
	}
}
