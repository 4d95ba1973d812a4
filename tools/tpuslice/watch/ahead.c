/* Forms the slices that a job will move to while it still runs, and then has it warned. */
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/reconcile/fault.h"
#include "lib/reconcile/match.h"
#include "tools/tpuslice/watch/watcher.h"

/* Most moves are asked for again as soon as they are abandoned. */
#define FAILURE_PAUSE_MS 10000

/* Those of its next slices that it does not have now. The caller clears them. */
static struct tpu_grant new_slices(const struct tpu_job_record *record)
{
	const struct tpu_grant *next = &record->next.grant;
	struct tpu_grant grant = { .shape = next->shape };

	for (uint32_t i = 0; i < next->n_slices; i++)
		if (!tpu_grant_names(&record->grant, next->slices[i].name.text))
			tpu_grant_add(&grant, &next->slices[i]);
	return grant;
}

static _Noreturn void form_and_tell(const struct tpu_site *site, const struct tpu_job *job,
				    const struct tpu_grant *grant)
{
	const struct tpu_next *next = &job->record.next;
	struct tpu_patch patch = { job->restart_count, next->cause, .stage = TPU_MOVE_READY };
	uint16_t *blamed = tpu_alloc(site->config->inventory.n_cubes + 1, sizeof(*blamed));
	struct tpu_granted granted;
	struct tpu_error err;
	enum tpu_status status =
		tpu_granted_resolve(&site->config->inventory, grant, &granted, &err);

	if (status == TPU_OK)
		status = tpu_slices_form_ahead(site, job, &granted, blamed, &err);
	if (status != TPU_OK && status != TPU_NOT_FOUND) {
		tpu_site_log(site, job->id, "cannot form %s ahead of its move: %s",
			     tpu_shape_name(grant->shape).text, err.text);
		if (tpu_faults_blame_forming(
			    site, job->id,
			    tpu_shape_hosts(grant->shape, job->record.chips_per_host), blamed,
			    &err) != TPU_CAUSE_HARDWARE)
			tpu_sleep_ms(FAILURE_PAUSE_MS);
		patch.stage = TPU_MOVE_ABANDONED;
	}
	tpu_copy(patch.detail, sizeof(patch.detail), next->detail);
	tpu_copy(patch.suspects, sizeof(patch.suspects), next->suspects);
	if (patch.cause && tpu_job_patch(job->id, &patch, NULL) != TPU_OK)
		status = TPU_IO;
	if (patch.cause && status == TPU_OK)
		tpu_site_record(site,
				(struct tpu_event){ .kind = TPU_EVENT_INTERRUPT,
						    .job = job->id,
						    .cause = tpu_cause_name(patch.cause) },
				"ending attempt %u: %s", patch.restart_count, patch.detail);
	_exit(status == TPU_OK ? EXIT_SUCCESS : EXIT_FAILURE);
}

void tpu_watch_form_ahead(struct tpu_watcher *watcher)
{
	for (size_t i = 0; !watcher->report_only && i < watcher->jobs.count; i++) {
		const struct tpu_job *job = &watcher->jobs.items[i];
		struct tpu_errand *errand;
		struct tpu_grant grant;
		struct tpu_site site;

		if (!job->record.next.grant.n_slices || !tpu_job_holds_hosts(job) ||
		    !tpu_claim_is_live(&job->record.claim, time(NULL)))
			continue;
		grant = new_slices(&job->record);
		errand = grant.n_slices
				 ? tpu_watch_find_errand(watcher, grant.slices->name.text, false)
				 : NULL;
		if (errand && tpu_watch_start_errand(watcher, errand, &site))
			form_and_tell(&site, job, &grant);
		tpu_grant_clear(&grant);
	}
}
