#include "lib/fabric/gke/node.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/fabric/gke/api.h"

#define TERMINATION_TAINT TPU_GKE_LABEL("impending-node-termination")

static const struct {
	const char *label;
	const char *generation;
} accelerators[] = {
	{ "tpu7x", "tpu7x" },        { "tpu-v6e-slice", "v6e" },
	{ "tpu-v5p-slice", "v5p" },  { "tpu-v5-lite-podslice", "v5e" },
	{ "tpu-v4-podslice", "v4" },
};

/* Borrowed; "" if absent. */
static const char *node_label(const struct json_object *object, const char *key)
{
	struct json_object *metadata = tpu_json_member(object, "metadata", json_type_object);

	return tpu_json_string(tpu_json_member(metadata, "labels", json_type_object), key, "");
}

static const char *partition_label(const struct json_object *object,
				   const struct tpu_generation *generation, unsigned depth,
				   const char *suffix)
{
	const char *cube = generation->n_axes == 3 ? "4x4x4" : "8x8";
	char key[128];

	snprintf(key, sizeof(key), TPU_GKE_LABEL("gke-tpu-partition-%s-%s"),
		 depth ? tpu_shape_name(tpu_partition_shape(generation, depth - 1)).text : cube,
		 suffix);
	return node_label(object, key);
}

static bool is_terminating(const struct json_object *object)
{
	struct json_object *taints = tpu_json_member(
		tpu_json_member(object, "spec", json_type_object), "taints", json_type_array);

	for (size_t i = 0; i < tpu_json_length(taints); i++)
		if (strcmp(tpu_json_string(json_object_array_get_idx(taints, i), "key", ""),
			   TERMINATION_TAINT) == 0)
			return true;
	return false;
}

/*
 * health is the label of the smallest partition that has one: without sub-slicing, the cube's.
 * Every node stops being Ready when the kubelets lose the control plane, and turns INCOMPLETE when
 * the slice controller restarts, and the jobs on them are none the worse.
 */
static enum tpu_host_state judge(const struct json_object *object, const char *health,
				 bool is_its_own, bool awaits_maintenance)
{
	bool ready =
		strcmp(tpu_json_string(tpu_gke_ready_condition(object), "status", ""), "True") == 0;
	bool unhealthy = strcmp(health, "UNHEALTHY") == 0;

	if (!ready && unhealthy)
		return is_its_own ? TPU_HOST_MISSING : TPU_HOST_NOT_FOUND;
	if (!ready)
		return TPU_HOST_UNKNOWN;
	if (is_terminating(object))
		return TPU_HOST_PREEMPTING;
	if (unhealthy && is_its_own)
		return TPU_HOST_UNHEALTHY;
	if (!unhealthy && strcmp(health, "HEALTHY") != 0 && strcmp(health, "DEGRADED") != 0)
		return TPU_HOST_UNKNOWN;
	return awaits_maintenance ? TPU_HOST_MAINTENANCE : TPU_HOST_HEALTHY;
}

void tpu_gke_node_read(const struct json_object *object, const struct tpu_generation *generation,
		       struct tpu_gke_node *node)
{
	const char *health = "", *finest = "";
	uint64_t maintenance_time;

	*node = (struct tpu_gke_node){ 0 };
	for (unsigned depth = 0; depth < TPU_GKE_DEPTHS; depth++) {
		struct tpu_gke_partition *partition = &node->partitions[depth];

		health = partition_label(object, generation, depth, "state");
		tpu_copy(partition->id, sizeof(partition->id),
			 partition_label(object, generation, depth, "id"));
		partition->unhealthy = strcmp(health, "UNHEALTHY") == 0;
		if (*health && strcmp(health, "UNSET") != 0)
			finest = health;
		node->degraded |= strcmp(health, "DEGRADED") == 0;
	}
	if (tpu_parse_number(node_label(object, TPU_GKE_LABEL("scheduled-maintenance-time")),
			     UINT32_MAX, &maintenance_time))
		node->maintenance_time = (time_t)maintenance_time;
	node->state = judge(object, finest, finest == health, node->maintenance_time != 0);
}

bool tpu_gke_node_describe(const struct json_object *object, struct tpu_found_host *host)
{
	const char *accelerator = node_label(object, TPU_GKE_LABEL("gke-tpu-accelerator"));
	const char *block = node_label(object, TPU_GKE_LABEL("gce-topology-block"));

	*host = (struct tpu_found_host){
		.block = tpu_hash(block),
		.generation = tpu_site_generation(accelerator),
		.spot = strcmp(node_label(object, TPU_GKE_LABEL("gke-spot")), "true") == 0,
	};
	for (size_t i = 0; i < TPU_COUNT(accelerators); i++)
		if (strcmp(accelerators[i].label, accelerator) == 0)
			host->generation = tpu_generation_find(accelerators[i].generation);
	if (!host->generation || !*block)
		return false;
	for (unsigned level = 0; level < TPU_TREE_LEVELS; level++) {
		const char *id = partition_label(object, host->generation, level + 1, "id");

		if (!*id)
			return false;
		host->partitions[level] = tpu_hash(id);
	}
	return tpu_copy(host->instance, sizeof(host->instance), tpu_gke_metadata(object, "name")) &&
	       tpu_copy(host->group, sizeof(host->group), node_label(object, TPU_GKE_POOL_LABEL)) &&
	       *host->instance && *host->group;
}
