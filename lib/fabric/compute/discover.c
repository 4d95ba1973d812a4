/* Lists a zone's VMs that are in a cube, and the instance group of each. */
#include <string.h>
#include <sys/param.h>

#include "lib/base/text.h"
#include "lib/fabric/compute/slice.h"

#define GROUPS_AT_ONCE 48

struct census {
	struct tpu_discovery *discovery;
	struct json_object *group_of; /* by the name of a VM */
};

struct membership {
	struct census *census;
	const char *group;
};

static void visit_member(struct json_object *item, void *context)
{
	const struct membership *membership = context;

	tpu_json_set_string(membership->census->group_of,
			    tpu_link_name(tpu_json_string(item, "instance", "")),
			    membership->group);
}

static void visit_instance(struct json_object *instance, void *context)
{
	const struct census *census = context;
	const char *name = tpu_json_string(instance, "name", "");
	const char *group = tpu_json_string(census->group_of, name, NULL);
	const char *model = tpu_json_string(
		tpu_json_member(instance, "scheduling", json_type_object), "provisioningModel", "");
	struct tpu_found_host host = {
		.block = tpu_hash(tpu_instance_location(instance, "block")),
		.generation = tpu_generation_of_machine(
			tpu_link_name(tpu_json_string(instance, "machineType", ""))),
		.spot = strcmp(model, "SPOT") == 0,
	};

	if (!group || !host.generation || !tpu_is_resource_name(name))
		return;
	for (unsigned level = 0; level < TPU_TREE_LEVELS; level++) {
		const char *id = tpu_instance_partition(
			instance, tpu_partition_shape(host.generation, level));

		if (!*id)
			return;
		host.partitions[level] = tpu_hash(id);
	}
	/* The notice of a preemption is no plan to put in the inventory. */
	if (tpu_instance_state(instance, false) != TPU_HOST_PREEMPTING)
		host.end_time = tpu_instance_end(instance);
	tpu_copy(host.instance, sizeof(host.instance), name);
	tpu_copy(host.group, sizeof(host.group), group);
	tpu_discovery_add(census->discovery, &host);
}

static enum tpu_status read_members(struct tpu_compute *compute, struct census *census,
				    const struct json_object *groups, int64_t deadline_ms,
				    struct tpu_error *err)
{
	const struct tpu_place place = { census->discovery->project, census->discovery->zone };
	enum tpu_status status = TPU_OK;

	for (size_t at = 0; at < tpu_json_length(groups) && status == TPU_OK;
	     at += GROUPS_AT_ONCE) {
		size_t count = MIN(tpu_json_length(groups) - at, GROUPS_AT_ONCE);
		struct membership memberships[GROUPS_AT_ONCE];
		struct tpu_compute_list listings[GROUPS_AT_ONCE];

		for (size_t i = 0; i < count; i++) {
			memberships[i] = (struct membership){ census, tpu_name_at(groups, at + i) };
			listings[i] = (struct tpu_compute_list){
				.url = tpu_zone_url(compute, place,
						    "instanceGroupManagers/%s/listManagedInstances",
						    memberships[i].group),
				.visit = visit_member,
				.context = &memberships[i],
				.of_managed_instances = true,
			};
		}
		status = tpu_compute_read_lists(compute, listings, count, deadline_ms, err);
	}
	return status;
}

enum tpu_status tpu_compute_discover(void *self, struct tpu_discovery *discovery,
				     int64_t deadline_ms, struct tpu_error *err)
{
	const struct tpu_place place = { discovery->project, discovery->zone };
	struct census census = { .discovery = discovery };
	struct tpu_compute_list listing = { .visit = tpu_collect_name };
	struct json_object *groups;
	enum tpu_status status;

	if (!place.project || !place.zone)
		return tpu_fail(err, TPU_BAD_INPUT, "Fabric=compute needs Project= and Zone=");
	census.group_of = json_object_new_object();
	listing.context = groups = json_object_new_array();
	listing.url = tpu_zone_url(self, place, "instanceGroupManagers");
	status = tpu_compute_read_lists(self, &listing, 1, deadline_ms, err);
	if (status == TPU_OK)
		status = read_members(self, &census, groups, deadline_ms, err);
	if (status == TPU_OK) {
		listing = (struct tpu_compute_list){ .url = tpu_zone_url(self, place, "instances"),
						     .visit = visit_instance,
						     .context = &census };
		status = tpu_compute_read_lists(self, &listing, 1, deadline_ms, err);
	}
	json_object_put(groups);
	json_object_put(census.group_of);
	return status;
}
