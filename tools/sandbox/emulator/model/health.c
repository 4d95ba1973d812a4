#include "tools/sandbox/emulator/model/health.h"

#include <string.h>

#include "tools/sandbox/emulator/base/journal.h"
#include "tools/sandbox/emulator/base/values.h"
#include "tools/sandbox/emulator/model/superslice.h"

/* Statuses and maintenance reasons are Google's. It publishes no fault codes: these are ours. */
static const struct condition conditions[] = {
	{ "healthy", "RUNNING", NULL, NULL, false, NULL, 0 },
	{ "chip", "RUNNING", "TPU_CHIP_ERROR", "has a faulty TPU chip", true, "FAILURE_TPU", 0 },
	{ "hbm", "RUNNING", "TPU_HBM_ERROR", "has an uncorrectable HBM error", true,
	  "FAILURE_MEMORY", 0 },
	{ "link", "RUNNING", "ICI_LINK_ERROR", "has an ICI link down", true, "FAILURE_NETWORK", 0 },
	{ "stopped", "TERMINATED", "INSTANCE_NOT_RUNNING", "is not running", true, NULL, 0 },
	{ "repairing", "REPAIRING", "INSTANCE_NOT_RUNNING", "is under repair", true, NULL, 0 },
	{ "missing", NULL, "INSTANCE_MISSING", "is missing", true, NULL, 0 },
	{ "maintenance", "RUNNING", NULL, NULL, false, "PLANNED_UPDATE", 3600 },
	{ "preempting", "PENDING_STOP", "INSTANCE_NOT_RUNNING", "is being preempted", false, NULL,
	  30 },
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

void host_set_condition(struct host *host, const struct condition *condition, double notice_seconds)
{
	host->condition = condition;
	host->deadline = condition->notice_seconds > 0 ? clock_now() + notice_seconds : 0;
	journal_event("host",
		      OBJECT({ "host", text(host->name) }, { "cube", text(host->cube->name) },
			     { "state", text(condition->name) }));
	for (struct partition *above = host_partition(host); above; above = above->parent)
		if (condition->breaks_slices && wiring_is_usable(&above->wiring))
			wiring_fail(&above->wiring, host);
	if (host->cube->multi_mig)
		multi_mig_review(host->cube->multi_mig);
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

		if (already_formed ? condition->breaks_slices : condition->fault_code != NULL)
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
