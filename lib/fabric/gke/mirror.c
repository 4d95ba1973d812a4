#include "lib/fabric/gke/mirror.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/text.h"

#define CUBES_PER_LIST 16
/* Kubernetes does not say when a watch has caught up. This is the shortest that it will run. */
#define CATCH_UP_SECONDS 1

static bool take_node(struct json_object *object, bool deleted, void *context)
{
	struct tpu_gke_mirror *mirror = context;
	const struct tpu_pod *pod;
	struct tpu_gke_node *node;
	void *found;

	if (!lh_table_lookup_ex(mirror->hosts, tpu_gke_metadata(object, "name"), &found))
		return true;
	node = found;
	pod = tpu_inventory_pod_of(mirror->inventory, (uint32_t)(node - mirror->nodes));
	if (deleted)
		node->state = TPU_HOST_NOT_FOUND;
	else
		tpu_gke_node_read(object, pod->generation, node);
	return true;
}

void tpu_gke_mirror_open(struct tpu_gke_mirror *mirror, const struct tpu_inventory *inventory)
{
	uint32_t n_hosts = inventory->n_cubes * TPU_CUBE_HOSTS;

	*mirror = (struct tpu_gke_mirror){
		.inventory = inventory,
		.nodes = tpu_alloc(n_hosts + 1, sizeof(*mirror->nodes)),
		.hosts = tpu_allocated(lh_kchar_table_new(2 * (int)n_hosts + 1, NULL)),
		.followed = tpu_alloc(inventory->n_cubes + 1, sizeof(*mirror->followed)),
		.watch = { .collection = TPU_GKE_NODES,
			   .label_selector = TPU_GKE_SLICEABLE,
			   .visit = take_node,
			   .context = mirror },
	};
	for (uint32_t host = 0; host < n_hosts; host++)
		if (inventory->hosts[host].name &&
		    tpu_inventory_pod_of(inventory, host)->fabric == TPU_FABRIC_GKE &&
		    lh_table_insert(mirror->hosts, inventory->hosts[host].instance,
				    &mirror->nodes[host]) != 0)
			tpu_out_of_memory();
}

void tpu_gke_mirror_close(struct tpu_gke_mirror *mirror)
{
	if (mirror->hosts)
		lh_table_free(mirror->hosts);
	free(mirror->nodes);
	free(mirror->followed);
}

bool tpu_gke_mirror_has_nodes(const struct tpu_gke_mirror *mirror, uint32_t cube)
{
	for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++)
		if (mirror->nodes[cube * TPU_CUBE_HOSTS + place].state != TPU_HOST_NOT_FOUND)
			return true;
	return false;
}

static enum tpu_status list_cubes(struct tpu_gke_mirror *mirror, const struct tpu_gke_api *api,
				  const uint32_t *cubes, size_t n_cubes, bool background,
				  int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_gke_query query = mirror->watch;
	struct tpu_text selector = { 0 };
	enum tpu_status status;

	tpu_text_printf(&selector, TPU_GKE_SLICEABLE "," TPU_GKE_POOL_LABEL " in (");
	for (size_t i = 0; i < n_cubes; i++) {
		tpu_text_printf(&selector, "%s%c",
				mirror->inventory->cubes[cubes[i]].instance_group,
				i + 1 < n_cubes ? ',' : ')');
		mirror->followed[cubes[i]] = false;
		for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++)
			mirror->nodes[cubes[i] * TPU_CUBE_HOSTS + place].state = TPU_HOST_NOT_FOUND;
	}
	query.label_selector = selector.data;
	query.background = background;
	status = tpu_gke_list(api, &query, deadline_ms, err);
	tpu_text_clear(&selector);
	if (status != TPU_OK)
		return status;
	/* The watch begins at the oldest list, so it misses nothing of any later one. */
	if (!*mirror->watch.version)
		memcpy(mirror->watch.version, query.version, sizeof(query.version));
	for (size_t i = 0; i < n_cubes; i++)
		mirror->followed[cubes[i]] = tpu_gke_mirror_has_nodes(mirror, cubes[i]);
	return TPU_OK;
}

static bool catch_up(struct tpu_gke_mirror *mirror, const struct tpu_gke_api *api,
		     const uint32_t *cubes, size_t n_cubes, int64_t deadline_ms)
{
	struct tpu_error ignored;
	/* listing is the remedy, and says what is still wrong */

	for (size_t i = 0; i < n_cubes; i++)
		if (!mirror->followed[cubes[i]])
			return false;
	if (tpu_gke_watch(api, &mirror->watch, CATCH_UP_SECONDS, deadline_ms, &ignored) == TPU_OK)
		return true;
	mirror->watch.version[0] = '\0';
	memset(mirror->followed, 0, mirror->inventory->n_cubes * sizeof(*mirror->followed));
	return false;
}

enum tpu_status tpu_gke_mirror_refresh(struct tpu_gke_mirror *mirror, const struct tpu_gke_api *api,
				       const uint32_t *cubes, size_t n_cubes, bool background,
				       int64_t deadline_ms, struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;

	if (n_cubes > CUBES_PER_LIST && catch_up(mirror, api, cubes, n_cubes, deadline_ms))
		return TPU_OK;
	for (size_t done = 0; done < n_cubes && status == TPU_OK; done += CUBES_PER_LIST)
		status = list_cubes(mirror, api, cubes + done, MIN(n_cubes - done, CUBES_PER_LIST),
				    background, deadline_ms, err);
	return status;
}
