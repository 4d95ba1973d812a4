/* Any JSON may come from an API server: read as a Node or as a Slice, it stays within bounds. */
#include "lib/fabric/gke/node.h"
#include "lib/fabric/gke/slice.h"
#include "tests/fuzz/fuzz.h"

static void try_node(const struct json_object *object)
{
	const struct tpu_generation *generation;
	struct tpu_found_host host;
	struct tpu_gke_node node;

	for (size_t i = 0; (generation = tpu_generation_at(i)); i++) {
		tpu_gke_node_read(object, generation, &node);
		require(node.state != TPU_HOST_MAINTENANCE || node.maintenance_time > 0);
	}
	if (!tpu_gke_node_describe(object, &host))
		return;
	require(host.generation && *host.instance && *host.group);
	tpu_gke_node_read(object, host.generation, &node);
	for (unsigned depth = 1; depth < TPU_GKE_DEPTHS; depth++)
		require(*node.partitions[depth].id);
}

static void try_object(const char *text)
{
	struct json_object *object;
	char description[32];

	if (tpu_json_parse(text, strlen(text), &object, NULL) != TPU_OK)
		return;
	try_node(object);
	/* The hosts of a Slice that exists are never free. */
	require(tpu_gke_slice_state(object) != TPU_SLICE_ABSENT);
	require(!tpu_gke_slice_ids(object) || tpu_gke_slice_spec(object));
	tpu_gke_slice_describe(object, description, sizeof(description));
	json_object_put(object);
}

FUZZ_TEXT(try_object)
