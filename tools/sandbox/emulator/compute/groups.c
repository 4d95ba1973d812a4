/* Managed instance groups: one for each cube. */
#include <stdlib.h>
#include <string.h>

#include "tools/sandbox/emulator/compute/group_changes.h"
#include "tools/sandbox/emulator/compute/listing.h"
#include "tools/sandbox/emulator/model/health.h"
#include "tools/sandbox/emulator/model/superslice.h"

static const struct cube *named_cube(struct call *call)
{
	return find(call->world->cubes, "instanceGroupManagers", call->names[0], &call->refusal);
}

static json_object *multi_mig_link(const struct cube *cube)
{
	if (!cube->multi_mig)
		return NULL;
	return link_to(cube->pod->world, REGIONAL, "multiMigs/%s", cube->multi_mig->wiring.owner);
}

static json_object *render_group(const struct world *world, const void *item)
{
	const struct cube *cube = item;
	json_object *policy = link_to(world, REGIONAL, "resourcePolicies/provision-only-%s",
				      cube->partitions->wiring.topology);
	json_object *stable = json_object_new_boolean(partition_is_running(cube->partitions));
	json_object *fields = OBJECT(
		{ "zone", scope_link(world, ZONAL) }, { "targetSize", nonzero(HOSTS_PER_CUBE) },
		{ "resourcePolicies", OBJECT({ "workloadPolicy", policy }) },
		{ "multiMig", multi_mig_link(cube) }, { "status", OBJECT({ "isStable", stable }) });

	return resource(fields, "instanceGroupManager", cube->name,
			link_to(world, ZONAL, "instanceGroupManagers/%s", cube->name));
}

static json_object *get_group(struct call *call)
{
	const struct cube *cube = named_cube(call);

	return cube ? render_group(call->world, cube) : NULL;
}

static json_object *list_groups(struct call *call)
{
	struct listing listing = { .kind = "compute#instanceGroupManagerList",
				   .render = render_group };

	FOR_EACH(struct cube, cube, call->world->cubes)
		listing_add(&listing, cube->name, cube);
	return listing_page(&listing, call);
}

static bool is_incomplete(const struct partition *partition)
{
	struct refusal ignored;

	return !wiring_holds_chips(&partition->wiring) &&
	       !partition_is_complete(partition, &ignored);
}

static json_object *render_state(const struct partition *partition)
{
	const struct wiring *wiring = &partition->wiring;
	enum wiring_state state = is_incomplete(partition) ? WIRING_INCOMPLETE : wiring->state;
	bool failed = state == WIRING_FAILED;

	if (state == WIRING_UNTOUCHED)
		return NULL;
	return OBJECT(
		{ "currentState", text(wiring_state_name(state)) },
		{ "externalId", text(wiring->owner) },
		{ "error", failed ? error_list(wiring->error_code, wiring->error_message) : NULL },
		{ "errorTimestamp", failed ? timestamp(wiring->error_time) : NULL });
}

static json_object *render_partition(const struct partition *partition)
{
	bool running = partition_is_running(partition);

	return OBJECT({ "acceleratorTopology", text(partition->wiring.topology) },
		      { "parent", partition->parent ? text(partition->parent->id) : NULL },
		      { "acceleratorTopologyHealth", text(partition_health(partition)) },
		      { "instancesHealth", text(running ? "ALL_HEALTHY" : "UNHEALTHY_OR_MISSING") },
		      { "acceleratorTopologyState", render_state(partition) });
}

static int by_id(const void *left, const void *right)
{
	const struct partition *const *a = left;
	const struct partition *const *b = right;

	return strcmp((*a)->id, (*b)->id);
}

static json_object *get_topologies(struct call *call)
{
	const struct partition *shuffled[PARTITIONS_PER_CUBE];
	const struct cube *cube = named_cube(call);
	json_object *partitions;

	if (!cube)
		return NULL;
	for (int i = 0; i < PARTITIONS_PER_CUBE; i++)
		shuffled[i] = &cube->partitions[i];
	qsort(shuffled, PARTITIONS_PER_CUBE, sizeof(*shuffled), by_id);
	partitions = json_object_new_object();
	for (int i = 0; i < PARTITIONS_PER_CUBE; i++)
		if (shuffled[i]->n_hosts > 1 || !is_incomplete(shuffled[i]))
			json_object_object_add(partitions, shuffled[i]->id,
					       render_partition(shuffled[i]));
	return OBJECT({ "multiMig", multi_mig_link(cube) },
		      { "acceleratorTopologiesInfo", partitions });
}

static json_object *configure_topologies(struct call *call)
{
	return operation_submit(call, &group_configure, call->names[0]);
}

static json_object *patch_group(struct call *call)
{
	return operation_submit(call, &group_patch, call->names[0]);
}

const struct route group_routes[] = {
	{ "GET", "instanceGroupManagers", list_groups },
	{ "GET", "instanceGroupManagers/*", get_group },
	{ "PATCH", "instanceGroupManagers/*", patch_group },
	{ "GET", "instanceGroupManagers/*/getAvailableAcceleratorTopologies", get_topologies },
	{ "POST", "instanceGroupManagers/*/configureAcceleratorTopologies", configure_topologies },
	{ 0 },
};
