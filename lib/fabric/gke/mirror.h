/*
 * The inventory's Nodes as last read. A Node is tens of kilobytes and a pod has thousands, so many
 * cubes are listed once and then kept up by watching; a few are simply listed again.
 */
#pragma once

#include "lib/fabric/gke/api.h"
#include "lib/fabric/gke/node.h"

struct tpu_gke_mirror {
	const struct tpu_inventory *inventory;
	struct tpu_gke_node *nodes; /* by host id; one that has gone keeps its partition ids */
	struct lh_table *hosts;     /* from a Node's name to its place in nodes */
	bool *followed;             /* by cube: listed since the watch began */
	struct tpu_gke_query watch;
};

/* The caller closes mirror, also after a failure. */
void tpu_gke_mirror_open(struct tpu_gke_mirror *mirror, const struct tpu_inventory *inventory);
void tpu_gke_mirror_close(struct tpu_gke_mirror *mirror);

/* Brings the nodes of these cubes up to date. After an error none of them may be believed. */
enum tpu_status tpu_gke_mirror_refresh(struct tpu_gke_mirror *mirror, const struct tpu_gke_api *api,
				       const uint32_t *cubes, size_t n_cubes, bool background,
				       int64_t deadline_ms, struct tpu_error *err);

/* If not, the list may have been empty in error, and says nothing of the cube. */
bool tpu_gke_mirror_has_nodes(const struct tpu_gke_mirror *mirror, uint32_t cube);
