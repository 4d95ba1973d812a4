/*
 * Health from the Nodes, and slices from the Slices. A Slice counts as holding every partition that
 * it names: even one whose creation failed may have attached cubes.
 */
#include <stdlib.h>
#include <string.h>

#include "lib/fabric/gke/gke.h"
#include "lib/fabric/gke/slice.h"

struct reading {
	struct tpu_gke *gke;
	struct json_object *slices;
	struct lh_table *partitions; /* from an id to one of the nodes that have it */
};

static bool keep_slice(struct json_object *object, bool deleted, void *context)
{
	struct reading *reading = context;

	(void)deleted;
	if (object)
		tpu_json_push(reading->slices, json_object_get(object));
	return true;
}

static void index_cube(struct reading *reading, uint32_t cube)
{
	struct tpu_gke_node *nodes = &reading->gke->mirror.nodes[cube * TPU_CUBE_HOSTS];

	for (struct tpu_gke_node *node = nodes; node < nodes + TPU_CUBE_HOSTS; node++)
		for (unsigned depth = 0; depth < TPU_GKE_DEPTHS; depth++) {
			const char *id = node->partitions[depth].id;

			if (*id && !lh_table_lookup_ex(reading->partitions, id, NULL) &&
			    lh_table_insert(reading->partitions, id, node) != 0)
				tpu_out_of_memory();
		}
}

/* Slices come first, so that the health which explains a failed one is at least as recent. */
static enum tpu_status read_cubes(struct reading *reading, const uint32_t *cubes, size_t n_cubes,
				  int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_gke *gke = reading->gke;
	struct tpu_gke_query query = { .collection = TPU_GKE_SLICES,
				       .visit = keep_slice,
				       .context = reading,
				       .background = true };

	reading->slices = json_object_new_array();
	reading->partitions =
		tpu_allocated(lh_kchar_table_new(4 * TPU_CUBE_HOSTS * (int)n_cubes + 1, NULL));
	if (tpu_gke_list(&gke->api, &query, deadline_ms, err) != TPU_OK ||
	    tpu_gke_mirror_refresh(&gke->mirror, &gke->api, cubes, n_cubes, true, deadline_ms, err))
		return err->code;
	for (size_t i = 0; i < n_cubes; i++)
		index_cube(reading, cubes[i]);
	return TPU_OK;
}

static void clear_reading(struct reading *reading)
{
	json_object_put(reading->slices);
	if (reading->partitions)
		lh_table_free(reading->partitions);
}

static void add_partition(const struct reading *reading, const char *id, struct tpu_slice *held)
{
	const struct tpu_gke_mirror *mirror = &reading->gke->mirror;
	const struct tpu_gke_node *node;
	uint32_t host, size = TPU_CUBE_HOSTS;
	void *found;

	if (!id || !lh_table_lookup_ex(reading->partitions, id, &found))
		return;
	node = found;
	host = (uint32_t)(node - mirror->nodes);
	for (unsigned depth = 0; strcmp(node->partitions[depth].id, id) != 0; depth++)
		size /= 2;
	held->pod = tpu_inventory_pod_of(mirror->inventory, host);
	tpu_slice_add_hosts(held, host / TPU_CUBE_HOSTS,
			    ((1U << size) - 1) << (host % TPU_CUBE_HOSTS & ~(size - 1)) &
				    mirror->inventory->cubes[host / TPU_CUBE_HOSTS].present);
}

static int by_id(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

/* Sets the hosts and their pod. The caller frees the hosts, also after a failure. */
static void find_hosts(const struct reading *reading, const struct json_object *object,
		       struct tpu_slice *held)
{
	struct json_object *ids = tpu_gke_slice_ids(object);

	for (size_t i = 0; i < tpu_json_length(ids); i++)
		add_partition(reading, json_object_get_string(json_object_array_get_idx(ids, i)),
			      held);
	if (held->n_hosts)
		qsort(held->hosts, held->n_hosts, sizeof(*held->hosts), by_id);
}

static struct tpu_seen_slice *add_slice(struct tpu_survey *survey, const struct json_object *object,
					const struct tpu_pod *pod)
{
	struct tpu_shape shape;
	char message[sizeof(survey->slices->message)];

	if (tpu_shape_parse(tpu_json_string(tpu_gke_slice_spec(object), "topology", ""), &shape,
			    NULL) != TPU_OK)
		shape = (struct tpu_shape){ 0 };
	tpu_gke_slice_describe(object, message, sizeof(message));
	return tpu_survey_add(survey, tpu_gke_metadata(object, "name"), pod, shape,
			      tpu_gke_slice_state(object), message);
}

/* Adds those that hold hosts or, given a pod to put them under, those that hold none. */
static void add_slices(const struct reading *reading, const struct tpu_pod *remnants_pod,
		       struct tpu_survey *survey)
{
	for (size_t i = 0; i < tpu_json_length(reading->slices); i++) {
		const struct json_object *object = json_object_array_get_idx(reading->slices, i);
		struct tpu_slice held = { .pod = remnants_pod };

		find_hosts(reading, object, &held);

		if ((held.n_hosts == 0) == (remnants_pod != NULL) &&
		    !tpu_survey_find(survey, tpu_gke_metadata(object, "name"))) {
			struct tpu_seen_slice *seen = add_slice(survey, object, held.pod);

			seen->slice.hosts = held.hosts;
			seen->slice.n_hosts = held.n_hosts;
			continue;
		}
		free(held.hosts);
	}
}

static void report_health(const struct tpu_gke_mirror *mirror, uint32_t cube,
			  struct tpu_cube_survey *health)
{
	const struct tpu_gke_node *nodes = &mirror->nodes[cube * TPU_CUBE_HOSTS];

	health->answered = tpu_gke_mirror_has_nodes(mirror, cube);
	for (uint32_t place = 0; health->answered && place < TPU_CUBE_HOSTS; place++) {
		if (!(mirror->inventory->cubes[cube].present >> place & 1))
			continue;
		health->hosts[place] = nodes[place].state;
		if (nodes[place].state == TPU_HOST_MISSING ||
		    nodes[place].state == TPU_HOST_NOT_FOUND)
			continue;
		health->degraded |= nodes[place].degraded;
		health->maintenance_times[place] = nodes[place].maintenance_time;
	}
	for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++)
		for (unsigned depth = 0; depth < TPU_GKE_DEPTHS; depth++)
			if (nodes[place].partitions[depth].unhealthy)
				tpu_survey_mark_unfit(health, place, TPU_CUBE_HOSTS >> depth);
}

enum tpu_status tpu_gke_survey(void *self, const uint32_t *cubes, size_t n_cubes,
			       int64_t deadline_ms, struct tpu_survey *survey,
			       struct tpu_error *err)
{
	struct reading reading = { .gke = self };
	enum tpu_status status = read_cubes(&reading, cubes, n_cubes, deadline_ms, err);

	if (status == TPU_OK)
		add_slices(&reading, NULL, survey);
	for (size_t i = 0; i < n_cubes && status == TPU_OK; i++)
		report_health(&reading.gke->mirror, cubes[i], &survey->cubes[cubes[i]]);
	clear_reading(&reading);
	return status;
}

/* A Slice names no pod, so only the nodes of every pod can show that it holds no host. */
enum tpu_status tpu_gke_survey_remnants(void *self, const struct tpu_pod *pod, int64_t deadline_ms,
					struct tpu_survey *survey, struct tpu_error *err)
{
	struct reading reading = { .gke = self };
	const struct tpu_inventory *inventory = reading.gke->mirror.inventory;
	uint32_t *cubes = tpu_alloc(inventory->n_cubes + 1, sizeof(*cubes));
	enum tpu_status status;
	size_t n_cubes = 0;

	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++)
		if (inventory->pods[inventory->cubes[cube].pod].fabric == TPU_FABRIC_GKE)
			cubes[n_cubes++] = cube;
	status = read_cubes(&reading, cubes, n_cubes, deadline_ms, err);
	if (status == TPU_OK)
		add_slices(&reading, pod, survey);
	clear_reading(&reading);
	free(cubes);
	return status;
}
