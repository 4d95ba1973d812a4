#include "lib/fabric/compute/resources.h"

#include <string.h>

#include "lib/base/text.h"
#include "lib/base/timestamp.h"
#include "lib/fabric/compute/api.h"
#include "lib/fabric/reply.h"

static struct json_object *child(const struct json_object *object, const char *key)
{
	return tpu_json_member(object, key, json_type_object);
}

static bool says(const struct json_object *object, const char *key, const char *word)
{
	return strcmp(tpu_json_string(object, key, ""), word) == 0;
}

static struct tpu_slice_view parse_slice(const struct json_object *shaped, const char *state_name,
					 enum tpu_slice_state incomplete,
					 const struct json_object *error_holder)
{
	struct tpu_slice_view view = {
		.state = tpu_slice_state_parse(state_name),
		.message = tpu_json_string(tpu_reply_first_error(error_holder), "message", ""),
	};

	if (strcmp(state_name, "INCOMPLETE") == 0)
		view.state = incomplete;
	if (tpu_shape_parse(tpu_json_string(shaped, "acceleratorTopology", ""), &view.shape,
			    NULL) != TPU_OK)
		view.shape = (struct tpu_shape){ 0 };
	return view;
}

static struct tpu_partition parse_partition(const char *id, const struct json_object *info)
{
	const struct json_object *state = child(info, "acceleratorTopologyState");
	const char *owner = tpu_json_string(state, "externalId", "");
	bool vms_down = says(info, "instancesHealth", "UNHEALTHY_OR_MISSING");

	/* A partition is INCOMPLETE when it lacks a VM, whether or not it was formed. */
	return (struct tpu_partition){
		.id = id,
		.id_hash = tpu_hash(id),
		.owner = owner,
		.unhealthy = says(info, "acceleratorTopologyHealth", "UNHEALTHY") || vms_down,
		.vms_down = vms_down,
		.slice = parse_slice(info, tpu_json_string(state, "currentState", "INACTIVE"),
				     *owner ? TPU_SLICE_FAILED : TPU_SLICE_ABSENT, state),
	};
}

enum tpu_status tpu_cube_view_parse(const struct json_object *reply, struct tpu_cube_view *view,
				    struct tpu_error *err)
{
	struct json_object *infos = child(reply, "acceleratorTopologiesInfo");

	*view = (struct tpu_cube_view){
		.multi_mig = tpu_link_name(tpu_json_string(reply, "multiMig", "")),
	};
	if (!infos)
		return TPU_OK;
	if (json_object_object_length(infos) > TPU_CUBE_PARTITIONS)
		return tpu_fail(err, TPU_IO, "the fabric lists %d partitions in one cube, not %d",
				json_object_object_length(infos), TPU_CUBE_PARTITIONS);
	json_object_object_foreach(infos, id, info) {
		view->partitions[view->n_partitions] = parse_partition(id, info);
		view->vms_down |= view->partitions[view->n_partitions].vms_down;
		view->unhealthy |= view->partitions[view->n_partitions++].unhealthy;
		view->degraded |= says(info, "acceleratorTopologyHealth", "DEGRADED");
	}
	for (int i = 0; i < view->n_partitions; i++)
		view->partitions[i].parent = tpu_cube_view_find(
			view, tpu_json_string(child(infos, view->partitions[i].id), "parent", ""));
	return TPU_OK;
}

int tpu_cube_view_find(const struct tpu_cube_view *view, const char *id)
{
	for (int i = 0; *id && i < view->n_partitions; i++)
		if (strcmp(view->partitions[i].id, id) == 0)
			return i;
	return -1;
}

int tpu_cube_view_find_owner(const struct tpu_cube_view *view, const char *owner)
{
	for (int i = 0; *owner && i < view->n_partitions; i++)
		if (view->partitions[i].slice.state != TPU_SLICE_ABSENT &&
		    strcmp(view->partitions[i].owner, owner) == 0)
			return i;
	return -1;
}

bool tpu_cube_view_is_whole(const struct tpu_cube_view *view)
{
	return view->n_partitions == TPU_CUBE_PARTITIONS || view->vms_down;
}

bool tpu_cube_view_contains(const struct tpu_cube_view *view, int outer, int inner)
{
	/* Counting the steps makes a loop of parents harmless. */
	for (int n_steps = 0; inner >= 0 && n_steps <= TPU_TREE_LEVELS; n_steps++) {
		if (inner == outer)
			return true;
		inner = view->partitions[inner].parent;
	}
	return false;
}

static struct tpu_slice_view parse_multi_mig(const struct json_object *multi_mig,
					     enum tpu_slice_state incomplete)
{
	const struct json_object *all = tpu_json_member(
		child(multi_mig, "status"), "appliedAcceleratorTopologies", json_type_array);
	const struct json_object *applied =
		tpu_json_length(all) ? json_object_array_get_idx(all, 0) : NULL;

	return parse_slice(applied, tpu_json_string(applied, "acceleratorTopologyState", ""),
			   incomplete, child(applied, "acceleratorTopologyStateLastCheck"));
}

struct tpu_slice_view tpu_multi_mig_parse(const struct json_object *multi_mig)
{
	return parse_multi_mig(multi_mig, TPU_SLICE_FORMING);
}

bool tpu_multi_mig_is_wired(const struct json_object *multi_mig)
{
	enum tpu_slice_state state = parse_multi_mig(multi_mig, TPU_SLICE_ABSENT).state;

	return state != TPU_SLICE_ABSENT && state != TPU_SLICE_FAILED;
}

static struct json_object *instance_status(const struct json_object *instance, const char *key)
{
	return child(child(instance, "resourceStatus"), key);
}

const char *tpu_instance_partition(const struct json_object *instance, struct tpu_shape shape)
{
	const struct json_object *attributes =
		child(instance_status(instance, "physicalHostTopology"), "additionalAttributes");

	return tpu_json_string(child(attributes, "acceleratorTopologyIds"),
			       tpu_shape_name(shape).text, "");
}

const char *tpu_instance_location(const struct json_object *instance, const char *level)
{
	return tpu_json_string(instance_status(instance, "physicalHostTopology"), level, "");
}

static enum tpu_host_state cause_of_fault(const struct json_object *maintenance)
{
	static const struct {
		const char *reason;
		enum tpu_host_state state;
	} causes[] = {
		{ "FAILURE_TPU", TPU_HOST_CHIP_ERROR },
		{ "FAILURE_MEMORY", TPU_HOST_HBM_ERROR },
		{ "FAILURE_NETWORK", TPU_HOST_LINK_ERROR },
	};
	const struct json_object *reasons =
		tpu_json_member(maintenance, "maintenanceReasons", json_type_array);

	for (size_t i = 0; i < tpu_json_length(reasons); i++) {
		const char *reason = json_object_get_string(json_object_array_get_idx(reasons, i));

		for (size_t k = 0; reason && k < TPU_COUNT(causes); k++)
			if (strcmp(reason, causes[k].reason) == 0)
				return causes[k].state;
	}
	return TPU_HOST_UNHEALTHY;
}

static bool is_down(const struct json_object *instance)
{
	static const char *const states[] = { "DEPROVISIONING", "PENDING",   "PROVISIONING",
					      "REPAIRING",      "STAGING",   "STOPPED",
					      "STOPPING",       "SUSPENDED", "SUSPENDING",
					      "TERMINATED" };

	for (size_t i = 0; i < TPU_COUNT(states); i++)
		if (says(instance, "status", states[i]))
			return true;
	return false;
}

enum tpu_host_state tpu_instance_state(const struct json_object *instance, bool unhealthy)
{
	const struct json_object *maintenance = instance_status(instance, "upcomingMaintenance");

	if (says(instance, "status", "PENDING_STOP"))
		return TPU_HOST_PREEMPTING;
	if (is_down(instance))
		return TPU_HOST_MISSING;
	if (unhealthy)
		return cause_of_fault(maintenance);
	if (tpu_instance_maintenance(instance) || says(maintenance, "maintenanceStatus", "ONGOING"))
		return TPU_HOST_MAINTENANCE;
	return TPU_HOST_HEALTHY;
}

static time_t parse_time(const char *text)
{
	time_t when;

	return tpu_timestamp_parse(text, &when) ? when : 0;
}

time_t tpu_instance_maintenance(const struct json_object *instance)
{
	return parse_time(tpu_json_string(instance_status(instance, "upcomingMaintenance"),
					  "windowStartTime", ""));
}

time_t tpu_instance_end(const struct json_object *instance)
{
	return parse_time(tpu_json_string(instance_status(instance, "scheduling"),
					  "terminationTimestamp", ""));
}
