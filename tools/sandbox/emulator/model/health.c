#include "tools/sandbox/emulator/model/health.h"

#include <stdlib.h>
#include <string.h>

#include "tools/sandbox/emulator/base/journal.h"
#include "tools/sandbox/emulator/base/values.h"
#include "tools/sandbox/emulator/model/superslice.h"

/* Statuses and maintenance reasons are Google's. It publishes no fault codes: these are ours. */
static const struct condition conditions[] = {
	{ "healthy", .instance_status = "RUNNING" },
	{ "chip", "RUNNING", "TPU_CHIP_ERROR", "has a faulty TPU chip", true,
	  .maintenance_reason = "FAILURE_TPU" },
	{ "hbm", "RUNNING", "TPU_HBM_ERROR", "has an uncorrectable HBM error", true,
	  .maintenance_reason = "FAILURE_MEMORY" },
	{ "link", "RUNNING", "ICI_LINK_ERROR", "has an ICI link down", true,
	  .maintenance_reason = "FAILURE_NETWORK" },
	{ "cube-link", "RUNNING", "ICI_LINK_ERROR", "has lost its link to another host", true,
	  .between_hosts = true },
	{ "stopped", "TERMINATED", "INSTANCE_NOT_RUNNING", "is not running",
	  .breaks_slices = true },
	{ "repairing", "REPAIRING", "INSTANCE_NOT_RUNNING", "is under repair",
	  .breaks_slices = true },
	{ "missing", NULL, "INSTANCE_MISSING", "is missing", .breaks_slices = true },
	{ "maintenance", "RUNNING", .maintenance_reason = "PLANNED_UPDATE",
	  .notice_seconds = 3600 },
	{ "preempting", "PENDING_STOP", "INSTANCE_NOT_RUNNING", "is being preempted",
	  .notice_seconds = 30 },
};

/* A change of a host that the API does not show yet. */
struct change {
	struct host *host;
	const struct condition *condition;
	unsigned number;
	struct timer timer;
};

const struct condition *condition_named(const char *name)
{
	for (size_t i = 0; i < TPU_COUNT(conditions); i++)
		if (strcmp(conditions[i].name, name) == 0)
			return &conditions[i];
	return NULL;
}

struct partition *host_partition(const struct host *host)
{
	struct cube *cube = host->cube;

	return &cube->partitions[PARTITIONS_PER_CUBE - HOSTS_PER_CUBE + (host - cube->hosts)];
}

static bool reaches(const struct condition *condition, const struct partition *partition)
{
	return !condition->between_hosts || !partition->parent;
}

static void show(struct host *host, const struct condition *condition, double notice_seconds)
{
	host->condition = condition;
	host->deadline = condition->notice_seconds > 0 ? clock_now() + notice_seconds : 0;
	journal_event("host",
		      OBJECT({ "host", text(host->name) }, { "cube", text(host->cube->name) },
			     { "state", text(condition->name) }));
	for (struct partition *above = host_partition(host); above; above = above->parent)
		if (condition->breaks_slices && reaches(condition, above) &&
		    wiring_is_usable(&above->wiring))
			wiring_fail(&above->wiring, host);
	if (host->cube->multi_mig)
		multi_mig_review(host->cube->multi_mig);
}

static void show_late(void *subject)
{
	struct change *change = subject;

	if (change->number > change->host->shown_change) {
		change->host->shown_change = change->number;
		show(change->host, change->condition, 0);
	}
	free(change);
}

void host_set_condition(struct host *host, const struct condition *condition, double notice_seconds)
{
	double lag_seconds = host->cube->pod->world->lag_seconds;
	struct change *change;

	host->truth = condition;
	host->n_changes++;
	if (lag_seconds == 0 || condition->notice_seconds > 0) {
		host->shown_change = host->n_changes;
		show(host, condition, notice_seconds);
		return;
	}
	change = allocate(1, sizeof(*change));
	*change = (struct change){ host, condition, .number = host->n_changes };
	timer_start(&change->timer, lag_seconds, show_late, change);
}

bool partition_is_broken(const struct partition *partition)
{
	for (const struct host *host = partition->hosts;
	     host < partition->hosts + partition->n_hosts; host++)
		if (host->truth && host->truth->breaks_slices && reaches(host->truth, partition))
			return true;
	return false;
}

double host_maintenance_time(const struct host *host)
{
	double standing = host->cube->pod->world->notice_time;

	if (!host->condition->maintenance_reason)
		return standing;
	return host->deadline;
}

bool host_replace_instance(struct host *host, const char *instance, struct refusal *refusal)
{
	struct lh_table *instances = host->cube->pod->world->instances;
	char name[NAME_SIZE] = "";

	if (!name_copy(name, instance, "instance", refusal))
		return false;
	if (lookup(instances, name))
		return refuse(refusal, REFUSED_EXISTS, "The instance '%s' already exists", name);
	host_set_condition(host, condition_named("missing"), 0);
	lh_table_delete(instances, host->instance);
	memcpy(host->instance, name, NAME_SIZE);
	lh_table_insert(instances, host->instance, host);
	host_set_condition(host, condition_named("healthy"), 0);
	return true;
}

bool host_has_instance(const struct host *host)
{
	return host->condition->instance_status != NULL;
}

bool host_is_running(const struct host *host)
{
	return host_has_instance(host) && strcmp(host->condition->instance_status, "RUNNING") == 0;
}

void cube_set_degraded(struct cube *cube, bool degraded)
{
	cube->degraded = degraded;
	journal_event("cube", OBJECT({ "cube", text(cube->name) },
				     { "degraded", json_object_new_boolean(degraded) }));
	if (cube->multi_mig)
		multi_mig_review(cube->multi_mig);
}

const struct host *partition_culprit(const struct partition *partition, bool already_formed)
{
	for (int i = 0; i < partition->n_hosts; i++) {
		const struct condition *condition = partition->hosts[i].condition;

		if (reaches(condition, partition) &&
		    (already_formed ? condition->breaks_slices : condition->fault_code != NULL))
			return &partition->hosts[i];
	}
	return NULL;
}

bool partition_is_complete(const struct partition *partition, struct refusal *refusal)
{
	for (int i = 0; i < partition->n_hosts; i++)
		if (!host_has_instance(&partition->hosts[i]))
			return refuse(refusal, REFUSED_NOT_READY, "Instance '%s' is missing",
				      partition->hosts[i].instance);
	return true;
}

bool partition_is_running(const struct partition *partition)
{
	for (int i = 0; i < partition->n_hosts; i++)
		if (!host_is_running(&partition->hosts[i]))
			return false;
	return true;
}

const char *partition_health(const struct partition *partition)
{
	if (partition_culprit(partition, true))
		return "UNHEALTHY";
	return !partition->parent && partition->cube->degraded ? "DEGRADED" : "HEALTHY";
}
