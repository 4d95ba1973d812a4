#include "tools/tpuslice/metrics/families.h"

#include <stdio.h>

#include "lib/client/snapshot/capacity.h"
#include "lib/model/record/heartbeat.h"
#include "lib/reconcile/outage.h"

static void expose_offers(struct tpu_exposition *out, const struct tpu_inventory *inventory,
			  const struct tpu_capacity *capacities, bool free_only)
{
	for (uint32_t p = 0; p < inventory->n_pods; p++) {
		const struct tpu_pod *pod = &inventory->pods[p];

		for (size_t i = 0; i < capacities[p].n_offers; i++) {
			const struct tpu_offer *offer = &capacities[p].offers[i];
			struct tpu_name shape = tpu_shape_name(offer->shape);

			tpu_expose(out, "",
				   TPU_LABELS("tpu_pod", pod->name, "generation",
					      pod->generation->name, "shape", shape.text),
				   free_only ? offer->n_now : offer->n_total);
		}
	}
}

static void expose_outages(struct tpu_exposition *out, const struct tpu_snapshot *snapshot,
			   const struct tpu_pod *pod)
{
	const struct tpu_host_view *hosts = &snapshot->hosts[pod->first_cube * TPU_CUBE_HOSTS];
	uint32_t counts[TPU_OUTAGE_OTHER + 1] = { 0 };

	for (uint32_t i = 0; i < pod->n_cubes * TPU_CUBE_HOSTS; i++)
		if (hosts[i].node && !tpu_health_is_usable(hosts[i].health))
			counts[tpu_outage_of_reason(hosts[i].node->reason) ?: TPU_OUTAGE_OTHER]++;
	for (enum tpu_outage outage = TPU_OUTAGE_NONE + 1; outage <= TPU_OUTAGE_OTHER; outage++)
		tpu_expose(out, "",
			   TPU_LABELS("tpu_pod", pod->name, "cause", tpu_outage_name(outage)),
			   counts[outage]);
}

void tpu_expose_pods(struct tpu_exposition *out, const struct tpu_snapshot *snapshot)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	struct tpu_capacity *capacities = tpu_capacities_create(snapshot, 0);
	const struct tpu_pod *pods = inventory->pods;

	tpu_expose_family(out, "slices_free", "gauge", "Slices of one shape that could start now.");
	expose_offers(out, inventory, capacities, true);
	tpu_expose_family(out, "slices_possible", "gauge",
			  "Slices of one shape in an idle, healthy pod.");
	expose_offers(out, inventory, capacities, false);
	tpu_expose_family(out, "hosts", "gauge", "Hosts by use, or out of service.");
	for (uint32_t p = 0; p < inventory->n_pods; p++) {
		for (enum tpu_use use = 0; use < TPU_USE_MIXED; use++)
			tpu_expose(out, "",
				   TPU_LABELS("tpu_pod", pods[p].name, "state", tpu_use_names[use]),
				   capacities[p].n_by_use[use]);
		tpu_expose(out, "", TPU_LABELS("tpu_pod", pods[p].name, "state", "out"),
			   capacities[p].n_out);
	}
	tpu_expose_family(out, "hosts_out", "gauge", "Hosts that are drained or down, by cause.");
	for (uint32_t p = 0; p < inventory->n_pods; p++)
		expose_outages(out, snapshot, &pods[p]);
	tpu_expose_family(out, "hosts_stranded", "gauge",
			  "Free hosts in a cube or fixed slice that is not wholly free.");
	for (uint32_t p = 0; p < inventory->n_pods; p++)
		tpu_expose(out, "", TPU_LABELS("tpu_pod", pods[p].name), capacities[p].n_stranded);
	tpu_expose_family(out, "cubes_degraded", "gauge",
			  "Cubes whose optical links are rerouted.");
	for (uint32_t p = 0; p < inventory->n_pods; p++)
		tpu_expose(out, "", TPU_LABELS("tpu_pod", pods[p].name),
			   capacities[p].n_degraded_cubes);
	tpu_capacities_destroy(capacities, inventory->n_pods);
}

enum stage {
	STAGE_HELD,
	STAGE_PENDING,
	/* From here on, a job counts towards goodput. */
	STAGE_RECOVERING,
	STAGE_FORMING,
	STAGE_RUNNING,
	STAGE_RELEASING,
	STAGE_OVER,
};

static enum stage stage_of(const struct tpu_job *job)
{
	if (tpu_job_holds_hosts(job))
		return job->configuring ? STAGE_FORMING : STAGE_RUNNING;
	if (job->state != TPU_JOB_PENDING)
		return job->completing ? STAGE_RELEASING : STAGE_OVER;
	if (!job->priority)
		return STAGE_HELD;
	return tpu_recovery_is_restarting(&job->record.recovery) ? STAGE_RECOVERING : STAGE_PENDING;
}

void tpu_expose_jobs(struct tpu_exposition *out, const struct tpu_snapshot *snapshot)
{
	static const char *const names[STAGE_OVER] = { "held",    "pending", "recovering",
						       "forming", "running", "releasing" };
	double jobs[STAGE_OVER + 1] = { 0 };
	double chips[STAGE_OVER + 1] = { 0 };
	double shortfall = 0;
	double owed = 0;

	for (size_t i = 0; i < snapshot->jobs.count; i++) {
		const struct tpu_job *job = &snapshot->jobs.items[i];
		const struct tpu_job_record *record = &job->record;
		double asked = (double)tpu_shape_chips(tpu_request_least(&record->request)) *
			       record->request.min_slices;
		double granted =
			(double)tpu_shape_chips(record->grant.shape) * record->grant.n_slices;
		enum stage stage = job->has_record ? stage_of(job) : STAGE_OVER;

		jobs[stage]++;
		chips[stage] += stage < STAGE_FORMING ? asked : granted;
		if (stage == STAGE_RUNNING && granted < asked)
			shortfall += asked - granted;
	}
	tpu_expose_family(out, "jobs", "gauge", "TPU jobs by state.");
	for (enum stage stage = 0; stage < STAGE_OVER; stage++)
		tpu_expose(out, "", TPU_LABELS("state", names[stage]), jobs[stage]);
	tpu_expose_family(out, "job_chips", "gauge", "Chips that those jobs have, or ask for.");
	for (enum stage stage = 0; stage < STAGE_OVER; stage++) {
		tpu_expose(out, "", TPU_LABELS("state", names[stage]), chips[stage]);
		owed += stage >= STAGE_RECOVERING ? chips[stage] : 0;
	}
	tpu_expose_single(out, "fallback_chips", "gauge",
			  "Chips that running jobs have given up by falling back.", shortfall);
	owed += shortfall;
	tpu_expose_single(out, "goodput_ratio", "gauge",
			  "Running chips over those that started jobs would have with no fault and "
			  "no forming.",
			  owed > 0 ? chips[STAGE_RUNNING] / owed : 1);
}

static void expose_histogram(struct tpu_exposition *out, const char *name, const char *help,
			     const struct tpu_histogram *histogram)
{
	int64_t count = 0;

	tpu_expose_family(out, name, "histogram", help);
	for (size_t i = 0; i <= TPU_BOUNDS; i++) {
		char bound[16] = "+Inf";

		if (i < TPU_BOUNDS)
			snprintf(bound, sizeof(bound), "%u", tpu_bounds_s[i]);
		count += histogram->counts[i];
		tpu_expose(out, "_bucket", TPU_LABELS("le", bound), (double)count);
	}
	tpu_expose(out, "_sum", NULL, (double)histogram->sum_ms / 1000);
	tpu_expose(out, "_count", NULL, (double)count);
}

void tpu_expose_totals(struct tpu_exposition *out, const struct tpu_totals *totals)
{
	static const char *const counters[TPU_COUNT_CAUSES][2] = {
		[TPU_COUNT_FORMED] = { "slices_formed_total", "Slices formed for a job." },
		[TPU_COUNT_REUSED] = { "slices_reused_total", "Warm slices taken over by a job." },
		[TPU_COUNT_DEFORM_FAILURES] = { "deform_failures_total",
						"Epilogs that could not deform." },
		[TPU_COUNT_FALLBACKS] = { "fallbacks_total",
					  "Restarts on fewer chips than before." },
	};

	for (size_t i = 0; i < TPU_COUNT_CAUSES; i++)
		tpu_expose_single(out, counters[i][0], "counter", counters[i][1],
				  (double)totals->counters[i]);
	tpu_expose_family(out, "attempts_total", "counter", "Attempts that have ended, by cause.");
	for (enum tpu_cause cause = TPU_CAUSE_NONE + 1; cause < TPU_CAUSES; cause++)
		tpu_expose(out, "", TPU_LABELS("cause", tpu_cause_name(cause)),
			   (double)totals->counters[TPU_COUNT_CAUSES + cause]);
	expose_histogram(out, "queue_wait_seconds",
			 "Time from when a job could run until its first start.",
			 &totals->timers[TPU_TIME_QUEUE]);
	expose_histogram(out, "form_seconds", "Time to form a job's slices.",
			 &totals->timers[TPU_TIME_FORM]);
	expose_histogram(out, "deform_seconds", "Time to deform a job's slices.",
			 &totals->timers[TPU_TIME_DEFORM]);
	expose_histogram(
		out, "recovery_seconds",
		"Time from the end of an attempt that a fault cut short until the job ran again.",
		&totals->timers[TPU_TIME_RECOVERY]);
}

void tpu_expose_watcher(struct tpu_exposition *out, const struct tpu_snapshot *snapshot)
{
	struct tpu_heartbeat beat;
	struct tpu_error err;

	if (tpu_heartbeat_load(snapshot->controller.state_directory, &beat, &err) != TPU_OK)
		beat = (struct tpu_heartbeat){ 0 };
	tpu_expose_single(out, "watcher_up", "gauge", "Whether the watcher's heartbeat is fresh.",
			  tpu_heartbeat_is_fresh(&beat, snapshot->now));
	tpu_expose_single(out, "watcher_stalest_seconds", "gauge",
			  "The longest that any cube has gone without an answer.", beat.stalest_s);
	tpu_expose_family(out, "watcher_trouble", "gauge",
			  "Whether something that it needs fails.");
	for (size_t i = 0; i < TPU_TROUBLES; i++)
		tpu_expose(out, "", TPU_LABELS("subject", tpu_trouble_names[i]),
			   beat.troubles[i].code != TPU_OK);
	tpu_expose_family(out, "watcher_events_total", "counter",
			  "What it has done since it started.");
	for (size_t i = 0; i < TPU_TALLIES; i++)
		tpu_expose(out, "", TPU_LABELS("event", tpu_tally_names[i]),
			   (double)beat.tallies[i]);
}
