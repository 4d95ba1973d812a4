/* The hosts' faults and returns, whoever found them, and their classes for `tpuslice report`. */
#include <string.h>

#include "lib/model/inventory/hostlist.h"
#include "lib/policy/placement/grant.h"
#include "lib/reconcile/outage.h"
#include "tools/tpuslice/watch/recorder.h"

struct pass {
	struct tpu_watcher *watcher;
	const struct tpu_inventory *inventory;
	const struct tpu_snapshot *snapshot;
	struct tpu_recorded_host *recorded;
	struct tpu_host_class *classes;
	uint16_t *pending; /* hosts still to be told of, as masks */
};

typedef bool host_likeness(const struct pass *pass, uint32_t a, uint32_t b);

void tpu_recall_hosts(struct tpu_watcher *watcher, const struct tpu_event *event)
{
	const struct tpu_inventory *inventory = &watcher->site.config->inventory;
	struct tpu_recorded_host host = { tpu_class_find(event->class), .job = event->job,
					  .unfit = event->unfit };
	uint16_t *masks = tpu_alloc(inventory->n_cubes, sizeof(*masks));

	tpu_copy(host.cause, sizeof(host.cause), event->cause ? event->cause : "");
	tpu_hosts_add_list(inventory, event->hosts ? event->hosts : "", masks, NULL);
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++) {
		tpu_for_each_place(place, masks[cube]) {
			watcher->tables.recorder->hosts[cube * TPU_CUBE_HOSTS + place] = host;
		}
	}
	free(masks);
}

static uint32_t count_ids(const struct pass *pass)
{
	return pass->inventory->n_cubes * TPU_CUBE_HOSTS;
}

static uint32_t chips_of(const struct pass *pass, uint32_t id)
{
	return tpu_inventory_pod_of(pass->inventory, id)->chips_per_host;
}

/* Takes the pending hosts that are like the first. The caller frees the list. */
static char *take_alike(struct pass *pass, uint32_t first, host_likeness *is_alike)
{
	const char **names = tpu_alloc(count_ids(pass), sizeof(*names));
	size_t count = 0;
	char *list;

	for (uint32_t id = first; id < count_ids(pass); id++) {
		if (tpu_hosts_contain(pass->pending, id) && is_alike(pass, first, id)) {
			names[count++] = pass->inventory->hosts[id].name;
			pass->pending[id / TPU_CUBE_HOSTS] &= ~tpu_run_mask(id, 1);
		}
	}
	list = tpu_hostlist_compress(names, count);
	free(names);
	return list;
}

static bool is_out(enum tpu_class class)
{
	return class == TPU_CLASS_BROKEN || class == TPU_CLASS_MAINTENANCE;
}

static bool record_fault(struct pass *pass, uint32_t id)
{
	const struct tpu_host_view *host = &pass->snapshot->hosts[id];
	struct tpu_past_faults *past = &pass->watcher->tables.past_faults[id];
	struct tpu_event event = {
		.kind = TPU_EVENT_FAULT,
		.job = host->job ? host->job->id : 0,
		.hosts = host->node->name,
		.cause = pass->classes[id].cause,
		.at = host->node->reason_time < pass->snapshot->now ? host->node->reason_time : 0,
	};

	if (!tpu_site_record(&pass->watcher->site, event, "fault on %s: %s", event.hosts,
			     host->node->reason))
		return false;
	/* It lengthens the probation after the next fault, as one that the fabric found does. */
	if (strcmp(event.cause, TPU_CAUSE_HOST_CHECK) == 0 && !past->out) {
		tpu_past_faults_add(past, pass->watcher->site.config, false, pass->snapshot->now);
		tpu_past_faults_release(past);
		pass->watcher->past_faults_unsaved = true;
	}
	return true;
}

static bool is_in_same_cube(const struct pass *pass, uint32_t a, uint32_t b)
{
	(void)pass;
	return a / TPU_CUBE_HOSTS == b / TPU_CUBE_HOSTS;
}

static bool record_cube_link(struct pass *pass, uint32_t cube)
{
	struct tpu_event event = { .kind = TPU_EVENT_FAULT, .cause = TPU_CAUSE_CUBE_LINK };
	uint16_t unfit = 0;
	bool is_written;
	char *hosts;

	for (uint32_t id = cube * TPU_CUBE_HOSTS; id < (cube + 1) * TPU_CUBE_HOSTS; id++) {
		if (pass->recorded[id].unfit)
			return true;
		unfit |= pass->classes[id].unfit ? tpu_run_mask(id, 1) : 0;
	}
	if (!unfit)
		return true;
	pass->pending[cube] = unfit;
	event.hosts = hosts = take_alike(pass, cube * TPU_CUBE_HOSTS, is_in_same_cube);
	is_written = tpu_site_record(&pass->watcher->site, event,
				     "fault on %s: cube %s cannot form its larger shapes", hosts,
				     pass->inventory->cubes[cube].name);
	tpu_for_each_place(place, unfit) {
		pass->recorded[cube * TPU_CUBE_HOSTS + place].unfit = is_written;
		pass->recorded[cube * TPU_CUBE_HOSTS + place].is_stale = true;
	}
	free(hosts);
	return is_written;
}

static bool has_same_reason(const struct pass *pass, uint32_t a, uint32_t b)
{
	const struct tpu_node *one = pass->snapshot->hosts[a].node;
	const struct tpu_node *other = pass->snapshot->hosts[b].node;

	return one && other && strcmp(one->reason, other->reason) == 0 &&
	       is_out(pass->classes[a].class) == is_out(pass->classes[b].class);
}

/* `tpuslice drain` tells of itself, if whoever runs it can write to the log. */
static bool is_untold_drain(const struct pass *pass, const struct tpu_node *node, const char *cause)
{
	enum tpu_outage outage = tpu_outage_of_node(node);

	if (outage == TPU_OUTAGE_ADMIN || outage == TPU_OUTAGE_EMPTIED)
		return node->reason_user &&
		       node->reason_user != pass->watcher->site.controller.slurm_user;
	return strcmp(cause, TPU_CAUSE_SCONTROL) == 0;
}

static void record_drains_and_returns(struct pass *pass)
{
	for (uint32_t id = 0; id < count_ids(pass); id++) {
		const struct tpu_recorded_host *was = &pass->recorded[id];
		const struct tpu_host_class *is = &pass->classes[id];
		bool returns = is_out(was->class) && !is_out(is->class);

		if (pass->snapshot->hosts[id].node &&
		    (returns || (strcmp(was->cause, is->cause) != 0 &&
				 is_untold_drain(pass, pass->snapshot->hosts[id].node, is->cause))))
			tpu_hosts_add(pass->pending, id);
	}
	for (uint32_t id = 0; id < count_ids(pass); id++) {
		const struct tpu_node *node = pass->snapshot->hosts[id].node;
		char *hosts;

		if (!node || !tpu_hosts_contain(pass->pending, id))
			continue;
		hosts = take_alike(pass, id, has_same_reason);
		if (is_out(pass->classes[id].class))
			tpu_site_record(
				&pass->watcher->site,
				(struct tpu_event){ .kind = TPU_EVENT_DRAIN,
						    .hosts = hosts,
						    .by = tpu_user_name(node->reason_user) },
				"drained %s: %s", hosts, node->reason);
		else
			tpu_site_record(&pass->watcher->site,
					(struct tpu_event){ .kind = TPU_EVENT_RETURN,
							    .hosts = hosts,
							    .by = "slurmctld" },
					"%s back in service", hosts);
		free(hosts);
	}
}

static bool has_same_class(const struct pass *pass, uint32_t a, uint32_t b)
{
	const struct tpu_host_class *one = &pass->classes[a], *other = &pass->classes[b];

	return one->class == other->class && one->cause == other->cause && one->job == other->job &&
	       one->unfit == other->unfit && chips_of(pass, a) == chips_of(pass, b);
}

static bool record_classes(struct pass *pass, bool is_census)
{
	struct tpu_event census = { .kind = TPU_EVENT_CENSUS, .at = pass->snapshot->now };
	bool is_written = true;

	for (uint32_t i = 0; i < pass->inventory->n_named_hosts; i++) {
		uint32_t id = pass->inventory->hosts_by_name[i];
		const struct tpu_host_class *is = &pass->classes[id];
		struct tpu_recorded_host *was = &pass->recorded[id];
		uint32_t job = is->job ? is->job->id : 0;

		census.chips += chips_of(pass, id);
		if (!is_census && !was->is_stale && was->class == is->class && was->job == job &&
		    was->unfit == is->unfit && strcmp(was->cause, is->cause) == 0)
			continue;
		tpu_hosts_add(pass->pending, id);
		*was = (struct tpu_recorded_host){ is->class, .job = job, .unfit = is->unfit };
		tpu_copy(was->cause, sizeof(was->cause), is->cause);
	}
	if (is_census)
		is_written =
			tpu_site_record(&pass->watcher->site, census,
					"the inventory has %lld chips", (long long)census.chips);
	for (uint32_t id = 0; is_written && id < count_ids(pass); id++) {
		const struct tpu_host_class *is = &pass->classes[id];
		struct tpu_event event = { .kind = TPU_EVENT_STATE };
		char *hosts;

		if (!tpu_hosts_contain(pass->pending, id))
			continue;
		if (is->job)
			event = tpu_event_of_job(TPU_EVENT_STATE, is->job, NULL);
		event.hosts = hosts = take_alike(pass, id, has_same_class);
		event.at = census.at;
		event.class = tpu_class_keys[is->class];
		event.cause = is->cause;
		event.chips = chips_of(pass, id);
		event.unfit = is->unfit;
		is_written = tpu_site_record(&pass->watcher->site, event,
					     "hosts without a job count as %s",
					     tpu_class_words[is->class]);
		free(hosts);
	}
	return is_written;
}

/* An admin's drain of its cube only hid the fault for a while. */
static bool outlasted_drain(const struct pass *pass, uint32_t id)
{
	const struct tpu_past_faults *past = &pass->watcher->tables.past_faults[id];

	return pass->recorded[id].class == TPU_CLASS_MAINTENANCE && past->out && past->count &&
	       pass->watcher->tables.hosts[id].fault_told >= past->last_time;
}

/* One fault that shows in several ways, one after the other, is still one. */
static bool record_faults(struct pass *pass)
{
	for (uint32_t id = 0; id < count_ids(pass); id++) {
		const char *cause = pass->classes[id].cause;
		struct tpu_recorded_host *was = &pass->recorded[id];

		if (id % TPU_CUBE_HOSTS == 0 && !record_cube_link(pass, id / TPU_CUBE_HOSTS))
			return false;
		if (pass->classes[id].class != TPU_CLASS_BROKEN || !tpu_is_fault(cause) ||
		    tpu_is_fault(was->cause))
			continue;
		if (!outlasted_drain(pass, id) && !record_fault(pass, id))
			return false;
		pass->watcher->tables.hosts[id].fault_told = pass->snapshot->now;
		was->is_stale = true;
		tpu_copy(was->cause, sizeof(was->cause), cause);
	}
	return true;
}

bool tpu_record_hosts(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot,
		      bool is_census)
{
	struct pass pass = {
		.watcher = watcher,
		.inventory = &snapshot->config->inventory,
		.snapshot = snapshot,
		.recorded = watcher->tables.recorder->hosts,
		.classes = tpu_classify_hosts(snapshot),
		.pending = tpu_alloc(snapshot->config->inventory.n_cubes, sizeof(*pass.pending)),
	};
	bool is_written = record_faults(&pass);

	if (is_written) {
		record_drains_and_returns(&pass);
		is_written = record_classes(&pass, is_census);
	}
	free(pass.classes);
	free(pass.pending);
	return is_written;
}
