/* The parts of a node's record that no survey tells: planned drains, and strikes. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/node/script.h"
#include "lib/policy/placement/grant.h"
#include "lib/policy/recovery/story.h"
#include "lib/reconcile/extra.h"
#include "tools/tpuslice/watch/watcher.h"

/* What is older has been counted, unless no watcher ran. */
#define RECENT_S 600

static void forget_drain(struct tpu_node_record *record, const void *now)
{
	if (record->drain.time <= *(const time_t *)now)
		record->drain = (struct tpu_planned_drain){ 0 };
}

/* Also forgets those that have lapsed. A strike is known by its time, so none counts twice. */
static void add_strike(struct tpu_node_record *record, const void *when)
{
	time_t now = time(NULL);

	record->strikes = tpu_node_strikes(record, now);
	if (*(const time_t *)when > record->last_strike) {
		record->strikes += record->strikes < UINT8_MAX;
		record->last_strike = *(const time_t *)when;
	} else if (!record->strikes) {
		record->last_strike = 0;
	}
}

static void edit_hosts(struct tpu_watcher *watcher, const uint16_t *hosts, tpu_record_edit *edit,
		       time_t when)
{
	struct tpu_error err;

	if (tpu_extra_edit(&watcher->site, hosts, edit, &when, &err) != TPU_OK)
		tpu_watch_note(watcher, TPU_TROUBLE_SLURM, &err);
	watcher->nodes_reading.due_ms = 0;
}

static void strike(struct tpu_watcher *watcher, const char *suspects, time_t when, uint32_t job_id,
		   const char *why)
{
	const struct tpu_inventory *inventory = &watcher->site.config->inventory;
	uint16_t *hosts = tpu_alloc(inventory->n_cubes, sizeof(*hosts));
	bool is_news = false;

	tpu_hosts_add_list(inventory, suspects, hosts, NULL);
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++) {
		tpu_for_each_place(place, hosts[cube]) {
			const struct tpu_node *node =
				watcher->tables.hosts[cube * TPU_CUBE_HOSTS + place].node;

			is_news |= node && (when ? when > node->record.last_strike
						 : node->record.last_strike);
		}
	}
	if (is_news)
		edit_hosts(watcher, hosts, add_strike, when);
	if (is_news && when)
		tpu_site_record(&watcher->site,
				(struct tpu_event){ .kind = TPU_EVENT_STRIKE,
						    .job = job_id,
						    .hosts = suspects },
				"counted against %s: %s", suspects, why);
	free(hosts);
}

/* A job that fails for good soon after its start has a bug, which says nothing of a host. */
static const char *suspects_of(const struct tpu_config *config, const struct tpu_attempt *attempt)
{
	bool crashed = attempt->cause == TPU_CAUSE_CRASH ||
		       (attempt->cause == TPU_CAUSE_FAILED && attempt->ready &&
			attempt->end - attempt->ready >= config->progress_time_s);

	return crashed ? attempt->failure.host : attempt->suspects;
}

static void count_attempts(struct tpu_watcher *watcher, const struct tpu_job *job, time_t now)
{
	for (uint32_t i = 0; i < job->record.history.count; i++) {
		const struct tpu_attempt *attempt = &job->record.history.attempts[i];
		const char *suspects = suspects_of(watcher->site.config, attempt);

		if (*suspects && attempt->end > now - RECENT_S)
			strike(watcher, suspects, attempt->end, job->id, tpu_attempt_why(attempt));
	}
}

static bool drain_as_planned(struct tpu_watcher *watcher, const struct tpu_node *node)
{
	const struct tpu_planned_drain *drain = &node->record.drain;
	struct tpu_reason reason = tpu_outage_reason(
		drain->moves ? TPU_OUTAGE_EMPTIED : TPU_OUTAGE_ADMIN, drain->note);
	struct tpu_error err;

	if (tpu_outage_outlasts_drain(node))
		return true;
	if (tpu_nodes_drain(node->name, tpu_outage_reason_over(node, reason).text, &err) !=
	    TPU_OK) {
		tpu_watch_note(watcher, TPU_TROUBLE_SLURM, &err);
		return false;
	}
	tpu_site_record(&watcher->site,
			(struct tpu_event){ .kind = TPU_EVENT_DRAIN, .hosts = node->name },
			"drained %s: %s", node->name, reason.text);
	return true;
}

void tpu_watch_tend_marks(struct tpu_watcher *watcher)
{
	const struct tpu_inventory *inventory = &watcher->site.config->inventory;
	uint16_t *drained = NULL;
	time_t now = time(NULL);

	if (watcher->report_only || now == watcher->marks_time)
		return;
	watcher->marks_time = now;
	for (uint32_t id = 0; id < inventory->n_cubes * TPU_CUBE_HOSTS; id++) {
		const struct tpu_node *node = watcher->tables.hosts[id].node;

		if (!node)
			continue;
		if (node->record.drain.time && node->record.drain.time <= now &&
		    drain_as_planned(watcher, node)) {
			drained =
				drained ? drained : tpu_alloc(inventory->n_cubes, sizeof(*drained));
			tpu_hosts_add(drained, id);
		}
		if (node->reason_time > MAX(node->record.last_strike, now - RECENT_S) &&
		    tpu_starts_with(node->reason, TPU_HOST_CHECK_PREFIX) &&
		    !strstr(node->reason, TPU_NO_CONFIG))
			strike(watcher, node->name, node->reason_time, 0, "it failed its check");
		else if (node->record.last_strike && !tpu_node_strikes(&node->record, now))
			strike(watcher, node->name, 0, 0, NULL);
	}
	if (drained)
		edit_hosts(watcher, drained, forget_drain, now);
	free(drained);
	for (size_t i = 0; i < watcher->jobs.count; i++)
		count_attempts(watcher, &watcher->jobs.items[i], now);
}
