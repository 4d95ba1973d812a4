/* VMs, by themselves and as members of their instance group. */
#include <string.h>

#include "tools/sandbox/emulator/compute/listing.h"
#include "tools/sandbox/emulator/compute/operations.h"
#include "tools/sandbox/emulator/model/health.h"

enum {
	MAINTENANCE_WINDOW_SECONDS = 4 * 3600
};

static struct host *find_instance(struct world *world, const char *name, struct refusal *refusal)
{
	struct host *host = lookup(world->instances, name);

	if (host && host_has_instance(host))
		return host;
	refuse_unknown(refusal, "instances", name);
	return NULL;
}

static json_object *render_scheduling(const struct host *host)
{
	json_object *end = host->deadline > 0 && !host_is_running(host)
				   ? timestamp(host->deadline)
				   : text(host->cube->pod->end_time);

	return end ? OBJECT({ "terminationTimestamp", end }) : NULL;
}

json_object *render_window(const char *reason, double start)
{
	bool planned = start > 0;

	return OBJECT({ "type", text(planned ? "SCHEDULED" : "UNSCHEDULED") },
		      { "maintenanceStatus", text("PENDING") },
		      { "maintenanceReasons", array_of(text(reason ? reason : "PLANNED_UPDATE")) },
		      { "windowStartTime", timestamp(start) },
		      { "windowEndTime",
			planned ? timestamp(start + MAINTENANCE_WINDOW_SECONDS) : NULL });
}

static json_object *render_maintenance(const struct host *host)
{
	const char *reason = host->condition->maintenance_reason;
	double start = host_maintenance_time(host);

	return reason || start > 0 ? render_window(reason, start) : NULL;
}

static json_object *render_place(const struct host *host)
{
	const struct pod *pod = host->cube->pod;
	json_object *ids = json_object_new_object();
	char cluster[OPAQUE_ID_SIZE], block[OPAQUE_ID_SIZE], subblock[OPAQUE_ID_SIZE],
		machine[OPAQUE_ID_SIZE];

	for (const struct partition *above = host_partition(host); above; above = above->parent)
		json_object_object_add(ids, above->wiring.topology,
				       text(host->cube->tangled ? host->name : above->id));
	return OBJECT({ "cluster", text(opaque_id(cluster, "cluster", pod->world->zone)) },
		      { "block",
			text(opaque_id(block, host->cube->stray ? "stray" : "block", pod->name)) },
		      { "subblock", text(opaque_id(subblock, "subblock", host->cube->name)) },
		      { "host", text(opaque_id(machine, "host", host->name)) },
		      { "additionalAttributes", OBJECT({ "acceleratorTopologyIds", ids }) });
}

static json_object *render_instance(const struct world *world, const void *item)
{
	const struct host *host = item;
	const struct pod *pod = host->cube->pod;
	json_object *reservation = link_to(world, ZONAL, "reservations/" RESERVATION_NAME);
	json_object *status = OBJECT(
		{ "physicalHostTopology", render_place(host) },
		{ "reservationConsumptionInfo", OBJECT({ "consumedReservation", reservation }) },
		{ "scheduling", render_scheduling(host) },
		{ "upcomingMaintenance", render_maintenance(host) });
	json_object *model = text(pod->spot ? "SPOT" : "RESERVATION_BOUND");
	json_object *key = OBJECT({ "key", text("ssh-keys") }, { "value", text("a secret") });
	json_object *fields = OBJECT({ "zone", scope_link(world, ZONAL) },
				     { "metadata", OBJECT({ "items", array_of(key) }) },
				     { "machineType", link_to(world, ZONAL, "machineTypes/%s",
							      pod->generation->machine_type) },
				     { "status", text(host->condition->instance_status) },
				     { "scheduling", OBJECT({ "provisioningModel", model }) },
				     { "resourceStatus", status });

	return resource(fields, "instance", host->instance,
			link_to(world, ZONAL, "instances/%s", host->instance));
}

static json_object *get_instance(struct call *call)
{
	const struct host *host = find_instance(call->world, call->names[0], &call->refusal);

	return host ? render_instance(call->world, host) : NULL;
}

static json_object *list_instances(struct call *call)
{
	struct listing listing = { .kind = "compute#instanceList", .render = render_instance };

	FOR_EACH(struct host, host, call->world->instances)
		if (host_has_instance(host))
			listing_add(&listing, host->instance, host);
	return listing_page(&listing, call);
}

static json_object *render_managed_instance(const struct world *world, const void *item)
{
	const struct host *host = item;

	return OBJECT({ "instance", link_to(world, ZONAL, "instances/%s", host->instance) },
		      { "name", text(host->instance) },
		      { "id", resource_id("instance", host->instance) },
		      { "instanceStatus", text(host->condition->instance_status) },
		      { "currentAction", text("NONE") }, { "scheduling", render_scheduling(host) });
}

static json_object *list_managed_instances(struct call *call)
{
	struct listing listing = { .key = "managedInstances", .render = render_managed_instance };
	const struct cube *cube =
		find(call->world->cubes, "instanceGroupManagers", call->names[0], &call->refusal);

	if (!cube)
		return NULL;
	for (const struct host *host = cube->hosts; host < cube->hosts + HOSTS_PER_CUBE; host++)
		if (host_has_instance(host))
			listing_add(&listing, host->instance, host);
	return listing_page(&listing, call);
}

static const struct condition *reported_condition(const struct operation *operation)
{
	const char *schedule = get_text(operation->request, "disruptionSchedule");

	if (strcmp(schedule, "IMMEDIATE") == 0)
		return condition_named("repairing");
	return strcmp(schedule, "FUTURE") == 0 ? condition_named("maintenance") : NULL;
}

static bool check_report(struct operation *operation)
{
	if (!find_instance(operation->world, operation->target, &operation->error))
		return false;
	if (!reported_condition(operation) ||
	    !tpu_json_length(get(operation->request, "faultReasons")))
		return refuse(&operation->error, REFUSED_INVALID,
			      "The fields 'disruptionSchedule' and 'faultReasons' are required");
	return true;
}

static bool apply_report(struct operation *operation)
{
	struct host *host = lookup(operation->world->instances, operation->target);
	const struct condition *condition = reported_condition(operation);

	operation->seconds = operation->world->report_seconds;
	/* Planning a repair does not mend a host. */
	if (condition->breaks_slices || !host->condition->fault_code)
		host_set_condition(host, condition, condition->notice_seconds);
	return true;
}

static json_object *report_host(struct call *call)
{
	static const struct mutation report = { "reportHostAsFaulty", ZONAL, "instances",
						check_report, apply_report };

	return operation_submit(call, &report, call->names[0]);
}

const struct route instance_routes[] = {
	{ "GET", "instances", list_instances },
	{ "GET", "instances/*", get_instance },
	{ "POST", "instances/*/reportHostAsFaulty", report_host },
	{ "POST", "instanceGroupManagers/*/listManagedInstances", list_managed_instances },
	{ 0 },
};
