/*
 * Stands between a survey and any harm. The judge weighs each reading, and the brake stops a fabric
 * that reports too much at once, which is likelier to be wrong than a pod is to break so.
 */
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/policy/placement/board.h"
#include "tools/tpuslice/watch/watcher.h"

#define WINDOW_S 600
#define DEFAULT_PERCENT 25
#define HELD_JOB_SHOWN_S 30

/* By default a whole cube may always fail. */
static uint32_t allowance(const struct tpu_config *config, const struct tpu_pod *pod)
{
	uint32_t n_hosts = pod->n_cubes * TPU_CUBE_HOSTS;

	if (config->max_auto_drain == 100)
		return UINT32_MAX;
	return config->max_auto_drain ? MAX(1, n_hosts * config->max_auto_drain / 100)
				      : MAX(TPU_CUBE_HOSTS, n_hosts * DEFAULT_PERCENT / 100);
}

static bool is_lost_by_slurm(const struct tpu_node *node)
{
	return node && (node->down || node->not_responding);
}

/* Notices, and the loss of Spot VMs, come for a whole pod at once by design. */
static bool needs_allowance(const struct tpu_watcher *watcher, uint32_t id,
			    enum tpu_host_state state)
{
	const struct tpu_node *node = watcher->tables.hosts[id].node;
	bool spot = watcher->site.config->inventory.cubes[id / TPU_CUBE_HOSTS].spot;

	return node && !node->drained && !node->dormant && !is_lost_by_slurm(node) &&
	       !watcher->tables.past_faults[id].out && state != TPU_HOST_PREEMPTING &&
	       !(spot && tpu_outage_of_host(state) == TPU_OUTAGE_MISSING);
}

static void judge_host(struct tpu_watcher *watcher, uint32_t id, enum tpu_host_state *state)
{
	struct tpu_watched_host *host = &watcher->tables.hosts[id];
	enum tpu_word word = tpu_word_of_host(*state);
	enum tpu_judgement judgement =
		tpu_judge(&host->evidence, word, is_lost_by_slurm(host->node), tpu_now_ms());

	if (word != TPU_SAYS_NOTHING)
		host->is_held =
			judgement == TPU_JUDGED_BROKEN && needs_allowance(watcher, id, *state);
	if (judgement == TPU_JUDGED_UNKNOWN)
		*state = TPU_HOST_UNKNOWN;
	if (judgement == TPU_JUDGED_UNKNOWN && word == TPU_SAYS_DOUBT)
		watcher->tables.turns[id / TPU_CUBE_HOSTS].stirred_ms = tpu_now_ms();
}

/* A job that is placed there would meet the same report in its prolog, which would drain them. */
static void keep_jobs_off_held_hosts(struct tpu_watcher *watcher, uint32_t index, uint32_t n_held)
{
	const struct tpu_inventory *inventory = &watcher->site.config->inventory;
	const struct tpu_pod *pod = &inventory->pods[index];
	struct tpu_watched_pod *watched = &watcher->tables.pods[index];
	uint16_t *hosts;

	if (!watched->braked_since && !watched->n_held && !watched->brake_pause.since_ms &&
	    !watched->brake_pause.marked_ms)
		return;
	hosts = tpu_alloc(inventory->n_cubes, sizeof(*hosts));
	for (uint32_t id = pod->first_cube * TPU_CUBE_HOSTS;
	     id < (pod->first_cube + pod->n_cubes) * TPU_CUBE_HOSTS; id++)
		if (watcher->tables.hosts[id].is_held || !watched->braked_since)
			tpu_hosts_add(hosts, id);
	for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes; cube++)
		hosts[cube] &= inventory->cubes[cube].present;
	if (!watched->braked_since)
		tpu_pause_end(&watcher->site, &watched->brake_pause, hosts);
	else if (n_held > watched->n_held)
		tpu_pause_begin(&watcher->site, &watched->brake_pause, hosts);
	else
		tpu_pause_extend(&watcher->site, &watched->brake_pause, hosts);
	watched->n_held = watched->braked_since ? n_held : 0;
	free(hosts);
}

/* While the brake is on the window does not slide, or a lasting lie would take the pod in steps. */
static void apply_brake(struct tpu_watcher *watcher, uint32_t index, struct tpu_survey *survey,
			struct tpu_error *trouble)
{
	const struct tpu_config *config = watcher->site.config;
	const struct tpu_pod *pod = &config->inventory.pods[index];
	struct tpu_watched_pod *watched = &watcher->tables.pods[index];
	uint32_t first = pod->first_cube * TPU_CUBE_HOSTS,
		 end = first + pod->n_cubes * TPU_CUBE_HOSTS;
	time_t since = watched->braked_since ? watched->braked_since : time(NULL);
	uint32_t n_held = 0, n_out = 0;

	for (uint32_t id = first; id < end; id++) {
		const struct tpu_past_faults *past = &watcher->tables.past_faults[id];

		n_held += watcher->tables.hosts[id].is_held;
		n_out += past->out && past->last_time > since - WINDOW_S;
	}
	watched->braked_since = n_held && n_held + n_out > allowance(config, pod) ? since : 0;
	for (uint32_t id = first; watched->braked_since && id < end; id++)
		if (watcher->tables.hosts[id].is_held)
			survey->cubes[id / TPU_CUBE_HOSTS].hosts[id % TPU_CUBE_HOSTS] =
				TPU_HOST_UNKNOWN;
	if (!watcher->report_only)
		keep_jobs_off_held_hosts(watcher, index, n_held);
	if (watched->braked_since || time(NULL) - watched->held_job < HELD_JOB_SHOWN_S)
		tpu_error_set(
			trouble, TPU_HARDWARE,
			"the fabric reports more faults in pod %s than MaxAutoDrain allows, so %u "
			"hosts and their jobs are left alone; if it is right, use `tpuslice "
			"report-fault` or raise MaxAutoDrain",
			pod->name, n_held);
}

void tpu_watch_weigh_hosts(struct tpu_watcher *watcher, struct tpu_survey *survey)
{
	const struct tpu_inventory *inventory = &watcher->site.config->inventory;
	struct tpu_error trouble = { 0 };

	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++)
		for (uint32_t place = 0; survey->cubes[cube].answered && place < TPU_CUBE_HOSTS;
		     place++)
			judge_host(watcher, cube * TPU_CUBE_HOSTS + place,
				   &survey->cubes[cube].hosts[place]);
	for (uint32_t pod = 0; pod < inventory->n_pods; pod++)
		apply_brake(watcher, pod, survey, &trouble);
	tpu_watch_note(watcher, TPU_TROUBLE_BRAKE, trouble.code == TPU_OK ? NULL : &trouble);
}

static bool may_end_job(struct tpu_watcher *watcher, const struct tpu_slice *slice)
{
	const struct tpu_config *config = watcher->site.config;
	const struct tpu_pod *pod = slice->pod;
	struct tpu_watched_pod *watched = &watcher->tables.pods[pod - config->inventory.pods];
	time_t now = time(NULL);

	if (now - MAX(watched->ended_since, watched->held_job) > WINDOW_S) {
		watched->ended_since = now;
		watched->n_ended = 0;
	}
	if (watched->braked_since)
		return false;
	if (watched->n_ended >= allowance(config, pod)) {
		watched->held_job = now;
		return false;
	}
	watched->n_ended += slice->n_hosts;
	return true;
}

void tpu_watch_explain_ending(struct tpu_watcher *watcher, const uint32_t *hosts, size_t n_hosts)
{
	uint32_t pod = watcher->site.config->inventory.cubes[hosts[0] / TPU_CUBE_HOSTS].pod;

	watcher->tables.pods[pod].n_ended -= MIN(watcher->tables.pods[pod].n_ended, n_hosts);
}

bool tpu_watch_finds_broken(struct tpu_watcher *watcher, const struct tpu_slice *slice,
			    const struct tpu_seen_slice *seen)
{
	struct tpu_watched_host *leader = &watcher->tables.hosts[slice->hosts[0]];
	enum tpu_word word = tpu_word_of_slice(seen ? seen->state : TPU_SLICE_ABSENT);

	if (leader->slice_owner != tpu_hash(slice->owner) || word == TPU_SAYS_SOUND) {
		leader->slice_owner = tpu_hash(slice->owner);
		leader->slice_evidence = (struct tpu_evidence){ 0 };
		leader->slice_is_counted = false;
	}
	if (tpu_judge(&leader->slice_evidence, word, false, tpu_now_ms()) != TPU_JUDGED_BROKEN)
		return false;
	if (!leader->slice_is_counted)
		leader->slice_is_counted = may_end_job(watcher, slice);
	return leader->slice_is_counted;
}
