#include "lib/reconcile/fault.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/policy/placement/board.h"
#include "lib/reconcile/hosts.h"

/* The caller frees the host list, which is NULL if no fault has that outage. */
static char *hosts_with_outage(const struct tpu_inventory *inventory,
			       const struct tpu_job_fault *faults, size_t n_faults,
			       enum tpu_outage outage)
{
	const char **names = tpu_alloc(n_faults, sizeof(*names));
	size_t count = 0;
	char *list;

	for (size_t i = 0; i < n_faults; i++)
		if (faults[i].outage == outage && faults[i].host != TPU_NO_HOST)
			names[count++] = inventory->hosts[faults[i].host].name;
	list = count ? tpu_hostlist_compress(names, count) : NULL;
	free(names);
	return list;
}

struct tpu_patch tpu_faults_describe(const struct tpu_inventory *inventory,
				     const struct tpu_job_fault *faults, size_t n_faults)
{
	struct tpu_patch patch = { .restart_count = faults->restart_count,
				   .cause = TPU_CAUSE_SPOT };
	struct tpu_text detail = { 0 };

	for (size_t i = 0; i < n_faults; i++)
		if (faults[i].outage != TPU_OUTAGE_PREEMPTING)
			patch.cause = TPU_CAUSE_HARDWARE;
	for (enum tpu_outage outage = TPU_OUTAGE_CHIP; outage <= TPU_OUTAGE_OTHER; outage++) {
		char *hosts = hosts_with_outage(inventory, faults, n_faults, outage);

		if (hosts)
			tpu_text_printf(&detail, "%s%s on %s", detail.length ? ", " : "",
					tpu_outage_name(outage), hosts);
		if (hosts && outage == TPU_OUTAGE_MISSING &&
		    strlen(hosts) < sizeof(patch.dead_hosts))
			tpu_copy(patch.dead_hosts, sizeof(patch.dead_hosts), hosts);
		free(hosts);
	}
	if (faults->message[0] && (!detail.length || faults->outage == TPU_OUTAGE_REPORTED))
		tpu_text_printf(&detail, "%s (%s)", detail.length ? "" : TPU_SLICE_FAILED_DETAIL,
				faults->message);
	tpu_copy(patch.detail, sizeof(patch.detail),
		 detail.length ? tpu_text_peek(&detail) : TPU_SLICE_FAILED_DETAIL);
	tpu_text_clear(&detail);
	return patch;
}

static enum tpu_status log_outcome(const struct tpu_site *site, uint32_t job_id,
				   const struct tpu_patch *patch, enum tpu_status status,
				   const struct tpu_error *err)
{
	if (status == TPU_OK)
		tpu_site_record(site,
				(struct tpu_event){ .kind = TPU_EVENT_INTERRUPT,
						    .job = job_id,
						    .cause = tpu_cause_name(patch->cause) },
				"ending attempt %u: %s", patch->restart_count, patch->detail);
	else if (status != TPU_NOT_FOUND)
		tpu_site_log(site, job_id, "%s, but %s", patch->detail, err->text);
	return status == TPU_NOT_FOUND ? TPU_OK : status;
}

/* For a scrontab job, which Slurm lets nobody update. */
static enum tpu_status requeue_if_running(uint32_t job_id, uint32_t restart_count,
					  struct tpu_error *err)
{
	struct tpu_job job;
	enum tpu_status status = tpu_job_load_attempt(job_id, restart_count, &job, err);

	tpu_job_clear(&job);
	return status == TPU_OK ? tpu_job_requeue(job_id, err) : status;
}

static bool is_news(const struct tpu_job *job, const struct tpu_patch *patch)
{
	const struct tpu_attempt *attempt;

	if (!job)
		return true;
	attempt = tpu_history_back(&job->record.history, 0);
	if (!attempt || attempt->restart_count != patch->restart_count)
		return job->has_record;
	return !attempt->cause || tpu_cause_is(attempt->cause, TPU_OWN_FAULT) ||
	       (tpu_cause_is(attempt->cause, TPU_WARNS) && attempt->cause != patch->cause);
}

enum tpu_status tpu_faults_report(const struct tpu_site *site, const struct tpu_jobs *jobs,
				  const struct tpu_job_fault *faults, size_t n_faults,
				  struct tpu_error *err)
{
	enum tpu_status first_status = TPU_OK;

	for (size_t first = 0, end = 0; first < n_faults; first = end) {
		uint32_t job_id = faults[first].job_id;
		enum tpu_status status;
		struct tpu_patch patch;
		struct tpu_error why;

		while (end < n_faults && faults[end].job_id == job_id)
			end++;
		patch = tpu_faults_describe(&site->config->inventory, faults + first, end - first);
		if (!is_news(tpu_jobs_find(jobs, job_id), &patch))
			continue;
		status = tpu_job_patch(job_id, &patch, &why);
		if (status == TPU_CONFLICT)
			status = requeue_if_running(job_id, patch.restart_count, &why);
		if (log_outcome(site, job_id, &patch, status, &why) != TPU_OK && !first_status)
			first_status = tpu_fail(err, status, "%s", why.text);
	}
	return first_status;
}

/* Returns how many hosts were blamed. */
static size_t drain_blamed(const struct tpu_site *site, uint32_t job_id, const uint16_t *blamed)
{
	const struct tpu_inventory *inventory = &site->config->inventory;
	struct tpu_job_fault *faults;
	size_t n_faults = 0;

	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++)
		n_faults += __builtin_popcount(blamed[cube]);
	faults = tpu_alloc(n_faults, sizeof(*faults));
	n_faults = 0;
	for (uint32_t host = 0; host < inventory->n_cubes * TPU_CUBE_HOSTS; host++)
		if (tpu_hosts_contain(blamed, host) && inventory->hosts[host].name)
			faults[n_faults++] = (struct tpu_job_fault){ .host = host,
								     .outage = TPU_OUTAGE_FORMING };
	tpu_hosts_drain(site, job_id, faults, n_faults);
	free(faults);
	return n_faults;
}

enum tpu_cause tpu_faults_blame_forming(const struct tpu_site *site, uint32_t job_id,
					uint32_t slice_hosts, const uint16_t *blamed,
					const struct tpu_error *why)
{
	if (why->code == TPU_HARDWARE && drain_blamed(site, job_id, blamed))
		return TPU_CAUSE_HARDWARE;
	if (why->code == TPU_NEVER_FITS) {
		tpu_hosts_mark_unfit(site, job_id, blamed, slice_hosts);
		return TPU_CAUSE_HARDWARE;
	}
	if (why->code == TPU_CONFLICT)
		tpu_hosts_mark_foreign(site, job_id, blamed);
	return why->code == TPU_UNAVAILABLE ? TPU_CAUSE_OUTAGE : TPU_CAUSE_FORMING;
}

void tpu_faults_report_forming(const struct tpu_site *site, const struct tpu_job *job,
			       const uint16_t *blamed, const struct tpu_error *why)
{
	uint32_t slice_hosts = tpu_shape_hosts(job->record.grant.shape, job->record.chips_per_host);
	struct tpu_patch patch = {
		.restart_count = job->record.grant.restart_count,
		.cause = tpu_faults_blame_forming(site, job->id, slice_hosts, blamed, why),
	};
	struct tpu_error err;

	snprintf(patch.detail, sizeof(patch.detail), "cannot form %.20s: %.220s",
		 tpu_shape_name(job->record.grant.shape).text, why->text);
	if (tpu_job_patch(job->id, &patch, &err) == TPU_OK)
		log_outcome(site, job->id, &patch, TPU_OK, &err);
	else
		tpu_site_log(site, job->id, "%s", patch.detail);
}
