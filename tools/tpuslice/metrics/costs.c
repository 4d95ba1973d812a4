/* The metrics of what costs chip time: waiting jobs, split cubes, faults, drift and a pod's end. */
#include <string.h>
#include <sys/param.h>

#include "lib/reconcile/outage.h"
#include "tools/tpuslice/metrics/families.h"
#include "tools/tpuslice/report/report.h"

#define FAULT_WINDOW_S (7 * 86400L)
#define MAX_FAULT_SERIES 20

enum drift {
	DRIFT_NOT_IN_SLURM,
	DRIFT_REPLACED,
	DRIFT_FOREIGN,
	DRIFTS,
};

struct figures {
	uint32_t chips;
	uint32_t waited_for;
	uint32_t n_whole_cubes;
	uint32_t drifted[DRIFTS];
	time_t end_time;
};

/* Whether a job that needs whole cubes could use it, now or after another such job. */
static bool is_whole(const struct tpu_snapshot *snapshot, uint32_t cube)
{
	for (uint32_t id = cube * TPU_CUBE_HOSTS; id < (cube + 1) * TPU_CUBE_HOSTS; id++) {
		const struct tpu_job *job = snapshot->hosts[id].job;

		if (job && (!job->has_record ||
			    tpu_shape_hosts(job->record.grant.shape, job->record.chips_per_host) <
				    TPU_CUBE_HOSTS))
			return false;
	}
	return tpu_cube_is_sound(&snapshot->board->cubes[cube]);
}

static struct figures measure(const struct tpu_snapshot *snapshot, const struct tpu_pod *pod,
			      const struct tpu_host_class *classes)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	struct figures figures = { 0 };

	for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes; cube++) {
		time_t end_time = inventory->cubes[cube].end_time;

		figures.n_whole_cubes += is_whole(snapshot, cube);
		if (end_time > snapshot->now && (!figures.end_time || end_time < figures.end_time))
			figures.end_time = end_time;
		tpu_for_each_place(place, inventory->cubes[cube].present) {
			uint32_t id = cube * TPU_CUBE_HOSTS + place;
			const struct tpu_node *node = snapshot->hosts[id].node;

			figures.chips += pod->chips_per_host;
			if (classes[id].class == TPU_CLASS_WAITED_FOR &&
			    snapshot->hosts[id].use == TPU_USE_FREE)
				figures.waited_for += pod->chips_per_host;
			figures.drifted[DRIFT_NOT_IN_SLURM] += !node;
			figures.drifted[DRIFT_REPLACED] +=
				node && tpu_outage_of_node(node) == TPU_OUTAGE_REPLACED;
			figures.drifted[DRIFT_FOREIGN] += node && node->record.foreign;
		}
	}
	return figures;
}

static void expose_pods(struct tpu_exposition *out, const struct tpu_inventory *inventory,
			const struct figures *figures)
{
	static const char *const drifts[DRIFTS] = { TPU_CAUSE_NOT_IN_SLURM, "replaced VM",
						    "foreign slice" };
	const struct tpu_pod *pods = inventory->pods;

	tpu_expose_family(out, "chips", "gauge", "Chips in the inventory.");
	for (uint32_t p = 0; p < inventory->n_pods; p++)
		tpu_expose(out, "", TPU_LABELS("tpu_pod", pods[p].name), figures[p].chips);
	tpu_expose_family(out, "chips_idle_jobs_wait", "gauge",
			  "Chips that are idle though jobs wait for their generation.");
	for (uint32_t p = 0; p < inventory->n_pods; p++)
		tpu_expose(out, "", TPU_LABELS("tpu_pod", pods[p].name), figures[p].waited_for);
	tpu_expose_family(out, "cubes", "gauge", "Cubes that can be joined.");
	for (uint32_t p = 0; p < inventory->n_pods; p++)
		if (tpu_pod_is_optical(&pods[p]))
			tpu_expose(out, "", TPU_LABELS("tpu_pod", pods[p].name), pods[p].n_cubes);
	tpu_expose_family(out, "cubes_whole", "gauge",
			  "Those with no host out of service and no job smaller than a cube.");
	for (uint32_t p = 0; p < inventory->n_pods; p++)
		if (tpu_pod_is_optical(&pods[p]))
			tpu_expose(out, "", TPU_LABELS("tpu_pod", pods[p].name),
				   figures[p].n_whole_cubes);
	tpu_expose_family(out, "hosts_drifted", "gauge",
			  "Hosts on which the inventory, Slurm and the fabric disagree.");
	for (uint32_t p = 0; p < inventory->n_pods; p++)
		for (enum drift drift = 0; drift < DRIFTS; drift++)
			tpu_expose(out, "",
				   TPU_LABELS("tpu_pod", pods[p].name, "cause", drifts[drift]),
				   figures[p].drifted[drift]);
	tpu_expose_family(out, "pod_end_timestamp_seconds", "gauge",
			  "The next EndTime of a pod or of a cube in it; 0 for none.");
	for (uint32_t p = 0; p < inventory->n_pods; p++)
		tpu_expose(out, "", TPU_LABELS("tpu_pod", pods[p].name),
			   (double)figures[p].end_time);
}

static void expose_waits(struct tpu_exposition *out, const struct tpu_snapshot *snapshot)
{
	static const char *const sizes[] = { "sub-cube", "cube", "cubes" };
	time_t longest_s[TPU_COUNT(sizes)] = { 0 };
	uint32_t n_held = 0;

	for (size_t i = 0; i < snapshot->jobs.count; i++) {
		const struct tpu_job *job = &snapshot->jobs.items[i];
		uint32_t chips = tpu_shape_chips(job->record.request.topology) *
				 job->record.request.min_slices;
		size_t size = (chips >= TPU_CUBE_HOSTS * TPU_HOST_CHIPS) +
			      (chips > TPU_CUBE_HOSTS * TPU_HOST_CHIPS);

		if (tpu_job_awaits_hosts(job, snapshot->now))
			longest_s[size] = MAX(longest_s[size], snapshot->now - job->eligible_time);
		n_held += job->state == TPU_JOB_PENDING && !job->priority &&
			  job->record.history.count && strcmp(job->reason, "JobHeldUser") != 0;
	}
	tpu_expose_family(out, "queue_longest_wait_seconds", "gauge",
			  "The longest that a job of this size has been waiting for hosts.");
	for (size_t size = 0; size < TPU_COUNT(sizes); size++)
		tpu_expose(out, "", TPU_LABELS("size", sizes[size]), (double)longest_s[size]);
	tpu_expose_single(out, "jobs_held_after_start", "gauge",
			  "Jobs that had started, and that tpuslice, Slurm or an admin has held.",
			  n_held);
}

/* The log may be damaged, and a label is not escaped. */
static bool is_plain(const char *text)
{
	return !strpbrk(text, "\"\\");
}

static void expose_faults(struct tpu_exposition *out, const struct tpu_snapshot *snapshot)
{
	struct tpu_report report = { snapshot->now - FAULT_WINDOW_S, .until = snapshot->now };
	uint32_t *by_cause;

	tpu_report_load(&report, snapshot->controller.state_directory, NULL);
	by_cause = tpu_alloc(report.words.count + 1, sizeof(*by_cause));
	tpu_expose_family(
		out, "host_faults", "gauge",
		"Faults in the last 7 days, for the 20 pairs of host and cause with most.");
	for (size_t i = 0; i < report.n_offences; i++) {
		const struct tpu_offence *offence = &report.offences[i];
		const char *host = tpu_word(&report, offence->hosts);
		const char *cause = tpu_word(&report, offence->cause);

		if (!offence->n_faults || !is_plain(host) || !is_plain(cause))
			continue;
		by_cause[offence->cause] += offence->n_faults;
		if (i < MAX_FAULT_SERIES)
			tpu_expose(out, "", TPU_LABELS("host", host, "cause", cause),
				   offence->n_faults);
	}
	tpu_expose_family(out, "faults", "gauge", "Faults of all hosts in the last 7 days.");
	for (uint32_t word = 0; word <= report.words.count; word++)
		if (by_cause[word])
			tpu_expose(out, "", TPU_LABELS("cause", tpu_word(&report, word)),
				   by_cause[word]);
	free(by_cause);
	tpu_report_clear(&report);
}

void tpu_expose_costs(struct tpu_exposition *out, const struct tpu_snapshot *snapshot)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	struct tpu_host_class *classes = tpu_classify_hosts(snapshot);
	struct figures *figures = tpu_alloc(inventory->n_pods, sizeof(*figures));

	for (uint32_t p = 0; p < inventory->n_pods; p++)
		figures[p] = measure(snapshot, &inventory->pods[p], classes);
	expose_pods(out, inventory, figures);
	expose_waits(out, snapshot);
	expose_faults(out, snapshot);
	free(figures);
	free(classes);
}
