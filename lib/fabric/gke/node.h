/* What the labels, taints and conditions of one GKE Node say. No I/O; any JSON is safe. */
#pragma once

#include "lib/base/json.h"
#include "lib/fabric/discovery.h"
#include "lib/fabric/fabric.h"

#define TPU_GKE_LABEL(name) "cloud.google.com/" name
#define TPU_GKE_POOL_LABEL TPU_GKE_LABEL("gke-nodepool")
/* Selects the nodes whose chips wait to be formed into slices. */
#define TPU_GKE_SLICEABLE TPU_GKE_LABEL("gke-accelerator-topology-mode") "=PROVISION_ONLY"

/* A partition at depth d has 16 >> d hosts: the cube itself is at depth 0. */
#define TPU_GKE_DEPTHS (TPU_TREE_LEVELS + 1)

struct tpu_gke_partition {
	char id[64]; /* "" if the label is absent */
	bool unhealthy;
};

struct tpu_gke_node {
	enum tpu_host_state state;
	bool degraded;
	time_t maintenance_time;
	struct tpu_gke_partition partitions[TPU_GKE_DEPTHS];
};

void tpu_gke_node_read(const struct json_object *object, const struct tpu_generation *generation,
		       struct tpu_gke_node *node);

/* False if the labels do not place the node in a cube of a known generation. */
bool tpu_gke_node_describe(const struct json_object *object, struct tpu_found_host *host);
