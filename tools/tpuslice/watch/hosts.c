/*
 * Carries a survey into Slurm. Slurm has no compare-and-swap, so the nodes are read again just
 * before a change, and a host that somebody changed during the survey waits for the next.
 */
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/policy/placement/board.h"
#include "lib/reconcile/extra.h"
#include "tools/tpuslice/watch/recorder.h"
#include "tools/tpuslice/watch/watcher.h"

/* In the order in which they are made: a host is described before it can take a job. */
enum change_kind {
	CHANGE_DOWN,
	CHANGE_DRAIN,
	CHANGE_RECORD,
	CHANGE_CALL,
	CHANGE_RESUME,
};

struct change {
	enum change_kind kind;
	uint32_t host;
	char *argument; /* the reason, or the whole of Extra */
	char summary[sizeof(struct tpu_reason)];
};

struct plan {
	struct change *changes; /* at most two for a host */
	size_t count;
};

/* What a survey means for one host. */
struct outcome {
	struct tpu_host_decision decision;
	struct tpu_past_faults past_faults;
	struct tpu_node_record record;
	bool publish;
};

static const struct {
	const char *done;
	const char *intended;
	enum tpu_event_kind event;
} verbs[] = {
	[CHANGE_DOWN] = { "set down", "would set down", TPU_EVENT_DRAIN },
	[CHANGE_DRAIN] = { "drained", "would drain", TPU_EVENT_DRAIN },
	[CHANGE_RECORD] = { "marked", "would mark", TPU_EVENT_MARK },
	[CHANGE_RESUME] = { "resumed", "would resume", TPU_EVENT_RESUME },
	[CHANGE_CALL] = { "called", "would call", TPU_EVENT_MARK },
};

/* A mask per cube, which the caller frees. */
static uint16_t *find_foreign_hosts(const struct tpu_site *site, const struct tpu_survey *survey)
{
	uint16_t *foreign = tpu_alloc(site->config->inventory.n_cubes, sizeof(*foreign));
	struct tpu_owner owner;

	for (size_t i = 0; i < survey->n_slices; i++) {
		const struct tpu_slice *slice = &survey->slices[i].slice;

		if (!tpu_owner_parse(site->controller.cluster, slice->owner, &owner))
			for (size_t j = 0; j < slice->n_hosts; j++)
				tpu_hosts_add(foreign, slice->hosts[j]);
	}
	return foreign;
}

static struct tpu_finding find(struct tpu_watcher *watcher, const struct tpu_cube_survey *cube,
			       uint32_t id)
{
	int64_t *missing_since_ms = &watcher->tables.hosts[id].missing_since_ms;
	struct tpu_finding finding = {
		.state = cube->hosts[id % TPU_CUBE_HOSTS],
		.spot = watcher->site.config->inventory.cubes[id / TPU_CUBE_HOSTS].spot,
		.is_forming = watcher->tables.hosts[id].is_forming,
	};

	if (finding.state == TPU_HOST_MAINTENANCE)
		finding.maintenance_time = cube->maintenance_times[id % TPU_CUBE_HOSTS];
	if (tpu_outage_of_host(finding.state) != TPU_OUTAGE_MISSING)
		*missing_since_ms = 0;
	else if (!*missing_since_ms)
		*missing_since_ms = tpu_now_ms();
	else
		finding.missing_s = (tpu_now_ms() - *missing_since_ms) / 1000;
	return finding;
}

static struct outcome decide(struct tpu_watcher *watcher, const struct tpu_cube_survey *cube,
			     uint32_t id, bool foreign)
{
	const struct tpu_node *node = watcher->tables.hosts[id].node;
	struct tpu_finding finding = find(watcher, cube, id);
	const struct tpu_node_record *stored = &node->record;
	struct outcome outcome = { .past_faults = watcher->tables.past_faults[id] };
	bool is_known = finding.state != TPU_HOST_UNKNOWN;

	outcome.decision = tpu_host_decide(watcher->site.config, finding, node, time(NULL),
					   &outcome.past_faults);
	outcome.record = (struct tpu_node_record){
		.degraded = cube->degraded,
		.foreign = foreign,
		.end_time = is_known ? finding.maintenance_time : stored->end_time,
		.unfit_from = is_known ? cube->unfit_from[id % TPU_CUBE_HOSTS] : stored->unfit_from,
	};
	/* A form that the fault has spoilt would mark the host again, as for a new one. */
	if (finding.is_forming && !outcome.record.unfit_from)
		outcome.record.unfit_from = stored->unfit_from;
	outcome.publish = outcome.record.degraded != stored->degraded ||
			  outcome.record.foreign != stored->foreign ||
			  outcome.record.end_time != stored->end_time ||
			  outcome.record.unfit_from != stored->unfit_from ||
			  (stored->paused_until && stored->paused_until <= time(NULL));
	return outcome;
}

static void add_change(struct plan *plan, enum change_kind kind, uint32_t host, char *argument,
		       const char *summary)
{
	struct change *change = &plan->changes[plan->count];

	*change = (struct change){ .kind = kind, .host = host, .argument = argument };
	tpu_copy(change->summary, sizeof(change->summary), summary);
	plan->count++;
}

static void add_record(struct plan *plan, uint32_t id, const struct tpu_node_record *record)
{
	char summary[128];

	snprintf(summary, sizeof(summary), "%s, %s%s%s",
		 record->degraded ? "degraded" : "not degraded",
		 record->foreign ? "in a foreign slice" : "in no foreign slice",
		 record->end_time ? ", maintenance announced" : "",
		 record->unfit_from ? ", unfit for larger shapes" : "");
	add_change(plan, CHANGE_RECORD, id, tpu_node_record_write(NULL, record), summary);
}

static void add_outcome(struct plan *plan, uint32_t id, const struct tpu_node *node,
			const struct outcome *outcome)
{
	const struct tpu_host_decision *decision = &outcome->decision;
	const char *reason =
		decision->drain || !*node->reason ? decision->reason.text : node->reason;

	if (decision->set_down || decision->drain)
		add_change(plan, decision->set_down ? CHANGE_DOWN : CHANGE_DRAIN, id,
			   tpu_strdup(reason), reason);
	else if (decision->call)
		add_change(plan, CHANGE_CALL, id, tpu_strdup(""),
			   "back in service once slurmd answers");
	else if (decision->resume)
		add_change(plan, CHANGE_RESUME, id, tpu_strdup(""), "the fabric finds no fault");
	if (outcome->publish)
		add_record(plan, id, &outcome->record);
}

static void empty_plan(struct plan *plan)
{
	while (plan->count)
		free(plan->changes[--plan->count].argument);
}

/* Where nothing changes, the same would be said after every survey. */
static void drop_if_announced(struct tpu_watched_host *host, struct plan *plan, size_t first)
{
	struct plan own = { plan->changes + first, plan->count - first };
	uint64_t hash = 0;

	for (size_t i = 0; i < own.count; i++)
		hash += tpu_hash(own.changes[i].summary) + own.changes[i].kind;
	if (hash == host->announced) {
		empty_plan(&own);
		plan->count = first;
	}
	host->announced = hash;
}

static void keep_past_faults(struct tpu_watcher *watcher, uint32_t id,
			     const struct tpu_past_faults *past_faults)
{
	watcher->past_faults_unsaved |=
		!tpu_past_faults_equal(&watcher->tables.past_faults[id], past_faults);
	watcher->tables.past_faults[id] = *past_faults;
}

/* A draft only shows whether anything is to be done. */
static void make_plan(struct tpu_watcher *watcher, const struct tpu_survey *survey,
		      const uint16_t *foreign, bool is_draft, struct plan *plan)
{
	struct tpu_tables *tables = &watcher->tables;

	for (size_t i = 0; i < tables->n_chosen * TPU_CUBE_HOSTS; i++) {
		uint32_t cube = tables->chosen[i / TPU_CUBE_HOSTS];
		uint32_t id = cube * TPU_CUBE_HOSTS + i % TPU_CUBE_HOSTS;
		struct tpu_watched_host *host = &tables->hosts[id];
		size_t first = plan->count;
		struct outcome outcome;

		if (!survey->cubes[cube].answered || !host->node ||
		    host->changed_round == watcher->round)
			continue;
		outcome = decide(watcher, &survey->cubes[cube], id, tpu_hosts_contain(foreign, id));
		add_outcome(plan, id, host->node, &outcome);
		if (!is_draft || plan->count == first)
			keep_past_faults(watcher, id, &outcome.past_faults);
		if (watcher->report_only)
			drop_if_announced(host, plan, first);
	}
}

static int compare_requests(const struct change *a, const struct change *b)
{
	return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->argument, b->argument);
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left;
	const struct change *b = right;
	int order = compare_requests(a, b);

	return order ? order : (a->host > b->host) - (a->host < b->host);
}

/* The rest is the prolog's and the epilog's. Taking off a pause that has lapsed wakes the
 * scheduler. */
static void take_findings(struct tpu_node_record *record, const void *findings)
{
	struct tpu_node_record found = tpu_node_record_read(findings);

	record->degraded = found.degraded;
	record->foreign = found.foreign;
	record->end_time = found.end_time;
	record->unfit_from = found.unfit_from;
	if (record->paused_until <= time(NULL))
		record->paused_until = 0;
}

static enum tpu_status publish(const struct tpu_site *site, const struct change *group,
			       size_t count, struct tpu_error *err)
{
	uint16_t *hosts = tpu_alloc(site->config->inventory.n_cubes, sizeof(*hosts));
	enum tpu_status status;

	for (size_t i = 0; i < count; i++)
		tpu_hosts_add(hosts, group[i].host);
	status = tpu_extra_edit(site, hosts, take_findings, group->argument, err);
	free(hosts);
	return status;
}

static enum tpu_status send_group(const struct tpu_site *site, const struct change *group,
				  size_t count, const char *hosts, struct tpu_error *err)
{
	switch (group->kind) {
	case CHANGE_DOWN:
		return tpu_nodes_set_down(hosts, group->argument, err);
	case CHANGE_DRAIN:
		return tpu_nodes_drain(hosts, group->argument, err);
	case CHANGE_RECORD:
		return publish(site, group, count, err);
	case CHANGE_CALL:
		return tpu_nodes_call(hosts, err);
	case CHANGE_RESUME:
		break;
	}
	return tpu_nodes_resume(hosts, err);
}

static void note_done(struct tpu_watcher *watcher, const struct change *change)
{
	/* Or a short fault could come and go while the recorder rests. */
	if (change->kind <= CHANGE_DRAIN && watcher->tables.recorder)
		watcher->tables.recorder->due_ms = 0;
	if (change->kind == CHANGE_RESUME) {
		tpu_past_faults_release(&watcher->tables.past_faults[change->host]);
		watcher->tables.past_faults[change->host].resume_time = time(NULL);
		watcher->past_faults_unsaved = true;
		watcher->beat.tallies[TPU_TALLY_RESUMES]++;
	} else if (change->kind <= CHANGE_DRAIN) {
		watcher->beat.tallies[TPU_TALLY_DRAINS] +=
			!watcher->tables.hosts[change->host].node->drained;
	}
}

/* The same change to several hosts is one request. */
static void carry_out_group(struct tpu_watcher *watcher, const struct change *group, size_t count)
{
	const char **names = tpu_alloc(count, sizeof(*names));
	struct tpu_error err;
	char *hosts;

	for (size_t i = 0; i < count; i++)
		names[i] = watcher->tables.hosts[group[i].host].node->name;
	hosts = tpu_hostlist_compress(names, count);
	if (watcher->report_only) {
		tpu_watch_log(watcher, "%s %s: %s", verbs[group->kind].intended, hosts,
			      group->summary);
	} else if (send_group(&watcher->site, group, count, hosts, &err) != TPU_OK) {
		tpu_watch_note(watcher, TPU_TROUBLE_SLURM, &err);
	} else {
		tpu_site_record(
			&watcher->site,
			(struct tpu_event){ .kind = verbs[group->kind].event, .hosts = hosts },
			"%s %s: %s", verbs[group->kind].done, hosts, group->summary);
		for (size_t i = 0; i < count; i++)
			note_done(watcher, &group[i]);
	}
	free(hosts);
	free(names);
}

static void carry_out(struct tpu_watcher *watcher, struct plan *plan)
{
	struct change *changes = plan->changes;

	qsort(changes, plan->count, sizeof(*changes), compare_changes);
	for (size_t first = 0, end = 1; first < plan->count; end++)
		if (end == plan->count || compare_requests(&changes[first], &changes[end]) != 0) {
			carry_out_group(watcher, &changes[first], end - first);
			first = end;
		}
	/* No later decision may rest on the nodes as they were before. */
	if (plan->count)
		watcher->nodes_reading.due_ms = 0;
}

void tpu_watch_settle_hosts(struct tpu_watcher *watcher, const struct tpu_survey *survey)
{
	size_t n_hosts = watcher->tables.n_chosen * TPU_CUBE_HOSTS;
	struct plan plan = { .changes = tpu_alloc(2 * n_hosts, sizeof(*plan.changes)) };
	uint16_t *foreign = find_foreign_hosts(&watcher->site, survey);

	make_plan(watcher, survey, foreign, !watcher->report_only, &plan);
	if (plan.count && !watcher->report_only) {
		empty_plan(&plan);
		if (tpu_watch_read_nodes(watcher, true))
			make_plan(watcher, survey, foreign, false, &plan);
	}
	carry_out(watcher, &plan);
	empty_plan(&plan);
	free(plan.changes);
	free(foreign);
}
