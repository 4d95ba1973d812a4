#include "tools/sandbox/emulator/compute/group_changes.h"

#include <string.h>

#include "tools/sandbox/emulator/base/journal.h"
#include "tools/sandbox/emulator/model/subslice.h"
#include "tools/sandbox/emulator/model/superslice.h"

#define GROUPS "instanceGroupManagers"

struct order {
	const char *action;
	const char *owner;
};

/* A request lists its orders by partition id, either with owners or without. */
static json_object *orders_of(const struct operation *operation)
{
	json_object *orders = get(operation->request, "acceleratorTopologyConfigurations");

	return orders ? orders : get(operation->request, "acceleratorTopologyActions");
}

static struct order order_for(const struct operation *operation, const char *id)
{
	json_object *orders = orders_of(operation);
	json_object *order = get(orders, id);

	if (json_object_is_type(order, json_type_object))
		return (struct order){ get_text(order, "action"), get_text(order, "externalId") };
	return (struct order){ get_text(orders, id), "" };
}

static bool activates(struct order order)
{
	return strcmp(order.action, "ACTIVATE") == 0;
}

const char *partition_claimant(const struct partition *partition)
{
	const struct operation *operation = NULL;

	while ((operation = operation_next_unfinished(operation, &group_configure))) {
		struct order order = order_for(operation, partition->id);

		if (activates(order) && !operation->error.status)
			return order.owner;
	}
	return NULL;
}

static bool check_order(struct operation *operation, const struct cube *cube, const char *id)
{
	const struct partition *partition = lookup(operation->world->partitions, id);
	struct order order = order_for(operation, id);
	char owner[NAME_SIZE];

	if (!partition || partition->cube != cube)
		return refuse(&operation->error, REFUSED_INVALID,
			      "Instance group '%s' has no accelerator topology '%.80s'", cube->name,
			      id);
	if (!partition->parent)
		return refuse(&operation->error, REFUSED_INVALID,
			      "Topology %s can only be formed by a multi-MIG",
			      partition->wiring.topology);
	if (!activates(order) && strcmp(order.action, "DEACTIVATE") != 0)
		return refuse(&operation->error, REFUSED_INVALID,
			      "Invalid value for field 'action': '%.80s'", order.action);
	return !*order.owner || name_copy(owner, order.owner, "externalId", &operation->error);
}

static bool check_configure(struct operation *operation)
{
	const struct cube *cube =
		find(operation->world->cubes, GROUPS, operation->target, &operation->error);
	json_object *orders = orders_of(operation);

	if (!cube)
		return false;
	if (!json_object_is_type(orders, json_type_object) || !json_object_object_length(orders))
		return refuse(&operation->error, REFUSED_INVALID,
			      "Required field 'acceleratorTopologyConfigurations' not specified");
	json_object_object_foreach(orders, id, unused) {
		(void)unused;
		if (!check_order(operation, cube, id))
			return false;
	}
	return true;
}

/* An operation is done half way through its change: a client has to read the state as well. */
static bool apply_order(struct operation *operation, struct partition *partition)
{
	struct order order = order_for(operation, partition->id);
	const char *claimant = partition_claimant(partition);

	if (activates(order)) {
		if (!subslice_activate(partition, order.owner, &operation->error))
			return false;
		operation->seconds = operation->world->form_seconds / 2;
		return true;
	}
	if (claimant && strcmp(claimant, order.owner) == 0) {
		/* It reports success, and the slice forms all the same. */
		journal_violation("DEACTIVATE of %s overtook its ACTIVATE", order.owner);
		return true;
	}
	if (!subslice_deactivate(partition, order.owner, &operation->error))
		return false;
	operation->seconds = operation->world->deform_seconds / 2;
	return true;
}

static bool apply_configure(struct operation *operation)
{
	json_object_object_foreach(orders_of(operation), id, unused) {
		(void)unused;
		if (!apply_order(operation, lookup(operation->world->partitions, id)))
			return false;
	}
	return true;
}

const struct mutation group_configure = {
	"compute.instanceGroupManagers.configureAcceleratorTopologies", ZONAL, GROUPS,
	check_configure, apply_configure
};

static bool attaches(const struct operation *operation)
{
	return get(operation->request, "multiMig") != NULL;
}

static struct multi_mig *wanted_multi_mig(struct operation *operation)
{
	const char *link = get_text(operation->request, "multiMig");
	const char *name = linked_name(operation->world, link, "multiMigs");

	if (name)
		return find(operation->world->multi_migs, "multiMigs", name, &operation->error);
	refuse(&operation->error, REFUSED_INVALID,
	       "Invalid value for field 'resource.multiMig': '%.200s'. The URL is malformed", link);
	return NULL;
}

static bool check_patch(struct operation *operation)
{
	if (!find(operation->world->cubes, GROUPS, operation->target, &operation->error))
		return false;
	if (!json_object_object_get_ex(operation->request, "multiMig", NULL))
		return refuse(&operation->error, REFUSED_INVALID,
			      "The emulator patches only 'multiMig'; to detach, set it to null");
	return !attaches(operation) || wanted_multi_mig(operation);
}

static bool apply_patch(struct operation *operation)
{
	struct cube *cube = lookup(operation->world->cubes, operation->target);
	const struct operation *other = NULL;

	if (attaches(operation))
		return multi_mig_attach(wanted_multi_mig(operation), cube, &operation->error);
	while ((other = operation_next_unfinished(other, &group_patch)) != operation)
		if (other->started == 0 && attaches(other) &&
		    strcmp(other->target, cube->name) == 0)
			journal_violation("the detach of %s overtook its attach", cube->name);
	if (!multi_mig_detach(cube, &operation->error))
		return false;
	if (cube->multi_mig)
		operation->seconds = operation->world->deform_seconds / (cube->is_leaving ? 1 : 2);
	return true;
}

const struct mutation group_patch = { "patch", ZONAL, GROUPS, check_patch, apply_patch };
