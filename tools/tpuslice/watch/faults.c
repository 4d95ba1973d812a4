/* Finds the running jobs that a survey shows on broken hardware, and hands them to recovery. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/reconcile/fault.h"
#include "tools/tpuslice/watch/watcher.h"

#define PROBE_TIMEOUT_MS 5000

/* faults has room for every granted host. */
static size_t blame_hosts(const struct tpu_granted *granted, const struct tpu_survey *survey,
			  struct tpu_job_fault *faults)
{
	size_t n_faults = 0;

	for (size_t i = 0; i < granted->n_hosts; i++) {
		uint32_t host = granted->hosts[i];
		const struct tpu_cube_survey *cube = &survey->cubes[host / TPU_CUBE_HOSTS];
		enum tpu_outage outage = tpu_outage_of_host(cube->hosts[host % TPU_CUBE_HOSTS]);

		if (cube->answered && outage != TPU_OUTAGE_NONE && outage != TPU_OUTAGE_MAINTENANCE)
			faults[n_faults++] =
				(struct tpu_job_fault){ .host = host, .outage = outage };
	}
	return n_faults;
}

static bool is_broken(enum tpu_slice_state state)
{
	return state != TPU_SLICE_ACTIVE && state != TPU_SLICE_ACTIVE_DEGRADED &&
	       state != TPU_SLICE_UNKNOWN;
}

/* A survey's word is not enough to end a job, and an unanswered probe accuses nobody. */
static bool blame_slice(const struct tpu_site *site, const struct tpu_slice *slice,
			const struct tpu_survey *survey, struct tpu_job_fault *fault)
{
	const struct tpu_seen_slice *seen = NULL;
	enum tpu_slice_state state;
	struct tpu_error err;

	if (slice->pod->fabric == TPU_FABRIC_STATIC ||
	    !survey->cubes[slice->hosts[0] / TPU_CUBE_HOSTS].answered)
		return false;
	for (size_t i = 0; !seen && i < survey->n_slices; i++)
		if (strcmp(survey->slices[i].slice.owner, slice->owner) == 0)
			seen = &survey->slices[i];
	if ((seen && !is_broken(seen->state)) ||
	    tpu_fabric_probe(site->fabric, slice, tpu_now_ms() + PROBE_TIMEOUT_MS, &state, &err) !=
		    TPU_OK ||
	    !is_broken(state))
		return false;
	*fault = (struct tpu_job_fault){ .host = TPU_NO_HOST, .outage = TPU_OUTAGE_UNHEALTHY };
	if (state != TPU_SLICE_FAILED)
		tpu_copy(fault->message, sizeof(fault->message), "it is no longer formed");
	else if (seen)
		tpu_copy(fault->message, sizeof(fault->message), seen->message);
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

static void check_job(struct tpu_watcher *watcher, const struct tpu_job *job,
		      const struct tpu_granted *granted, const struct tpu_survey *survey)
{
	struct tpu_job_fault *faults = tpu_alloc(granted->n_hosts, sizeof(*faults));
	size_t n_faults = blame_hosts(granted, survey, faults);
	struct tpu_error err;

	for (size_t i = 0; !n_faults && i < granted->n_slices; i++)
		n_faults = blame_slice(&watcher->site, &granted->slices[i], survey, faults);
	for (size_t i = 0; i < n_faults; i++) {
		faults[i].job_id = job->id;
		faults[i].restart_count = job->record.grant.restart_count;
	}
	if (n_faults && watcher->report_only)
		announce(watcher, faults);
	else if (tpu_faults_report(&watcher->site, &watcher->jobs, faults, n_faults, &err) !=
		 TPU_OK)
		tpu_watch_note(watcher, TPU_TROUBLE_SLURM, &err);
	free(faults);
}

/* A job that is still forming is its prolog's business. */
void tpu_watch_check_jobs(struct tpu_watcher *watcher, const struct tpu_survey *survey)
{
	for (size_t i = 0; i < watcher->jobs.count; i++)
		if (watcher->granted[i].n_slices && !watcher->jobs.items[i].configuring)
			check_job(watcher, &watcher->jobs.items[i], &watcher->granted[i], survey);
}
