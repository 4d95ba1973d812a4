#include "tools/sandbox/emulator/model/world.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tools/sandbox/emulator/base/values.h"
#include "tools/sandbox/emulator/model/health.h"
#include "tools/sandbox/emulator/model/superslice.h"

static const struct generation generations[] = {
	{ "tpu7x", "tpu7x-standard-4t", false }, { "v5p", "ct5p-hightpu-4t", false },
	{ "v4", "ct4p-hightpu-4t", false },      { "v6e", "ct6e-standard-4t", true },
	{ "v5e", "ct5lp-hightpu-4t", true },
};

static const char *const solid_levels[] = { "4x4x4", "2x4x4", "2x2x4", "2x2x2", "2x2x1" };
static const char *const flat_levels[] = { "8x8", "4x8", "4x4", "2x4", "2x2" };

void *lookup(struct lh_table *table, const char *name)
{
	void *item = NULL;

	lh_table_lookup_ex(table, name, &item);
	return item;
}

void *find(struct lh_table *table, const char *collection, const char *name,
	   struct refusal *refusal)
{
	void *item = lookup(table, name);

	if (!item)
		refuse_unknown(refusal, collection, name);
	return item;
}

bool name_copy(char *destination, const char *name, const char *field, struct refusal *refusal)
{
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");

	if (name[length] || length >= NAME_SIZE || name[0] < 'a' || name[length - 1] == '-')
		return refuse(refusal, REFUSED_INVALID,
			      "Invalid value for field '%s': '%.80s'. Must be a match of regex "
			      "'[a-z]([-a-z0-9]{0,61}[a-z0-9])?'",
			      field, name);
	memcpy(destination, name, length + 1);
	return true;
}

static uint64_t stir(uint64_t hash, const char *string)
{
	do {
		hash = (hash ^ (unsigned char)*string) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 29;
	} while (*string++);
	return hash;
}

uint64_t opaque_number(const char *kind, const char *name)
{
	return stir(stir(1, kind), name) >> 1;
}

const char *opaque_id(char id[OPAQUE_ID_SIZE], const char *kind, const char *name)
{
	uint64_t high = stir(stir(2, kind), name);

	snprintf(id, OPAQUE_ID_SIZE, "%016" PRIx64 "%016" PRIx64, high, stir(high, name));
	return id;
}

static bool enter(struct lh_table *table, const char *name, void *item, struct refusal *refusal)
{
	if (lookup(table, name))
		return refuse(refusal, REFUSED_EXISTS, "the name '%s' is used twice", name);
	lh_table_insert(table, name, item);
	return true;
}

static void grow_tree(struct cube *cube)
{
	const char *const *levels = cube->pod->generation->flat ? flat_levels : solid_levels;
	struct partition *partition = cube->partitions;

	for (int level = 0, size = HOSTS_PER_CUBE; size > 0; level++, size /= 2) {
		for (int first = 0; first < HOSTS_PER_CUBE; first += size, partition++) {
			int index = (int)(partition - cube->partitions);
			char place[32];

			snprintf(place, sizeof(place), "partition %d", index);
			opaque_id(partition->id, place, cube->name);
			partition->cube = cube;
			partition->parent = index ? &cube->partitions[(index - 1) / 2] : NULL;
			partition->hosts = &cube->hosts[first];
			partition->n_hosts = size;
			partition->wiring.topology = levels[level];
			lh_table_insert(cube->pod->world->partitions, partition->id, partition);
		}
	}
}

static bool load_host(struct host *host, json_object *name, struct refusal *refusal)
{
	struct world *world = host->cube->pod->world;

	host->condition = condition_named("missing");
	if (!name || strcmp(json_object_get_string(name), "-") == 0)
		return true;
	host->condition = condition_named("healthy");
	if (!name_copy(host->name, json_object_get_string(name), "hosts", refusal))
		return false;
	memcpy(host->instance, host->name, NAME_SIZE);
	return enter(world->hosts, host->name, host, refusal) &&
	       enter(world->instances, host->instance, host, refusal);
}

static bool load_cube(struct cube *cube, const json_object *description, struct refusal *refusal)
{
	json_object *hosts = get(description, "hosts");

	if (!name_copy(cube->name, get_text(description, "name"), "cubes.name", refusal) ||
	    !enter(cube->pod->world->cubes, cube->name, cube, refusal))
		return false;
	if (tpu_json_length(hosts) == 0 || tpu_json_length(hosts) > HOSTS_PER_CUBE)
		return refuse(refusal, REFUSED_INVALID, "cube %s must list 1 to %d hosts",
			      cube->name, HOSTS_PER_CUBE);
	for (size_t i = 0; i < HOSTS_PER_CUBE; i++) {
		cube->hosts[i].cube = cube;
		if (!load_host(&cube->hosts[i], json_object_array_get_idx(hosts, i), refusal))
			return false;
	}
	grow_tree(cube);
	return true;
}

static bool load_pod(struct pod *pod, const json_object *description, struct refusal *refusal)
{
	const char *generation = get_text(description, "generation");
	json_object *cubes = get(description, "cubes");

	if (!name_copy(pod->name, get_text(description, "name"), "pods.name", refusal))
		return false;
	for (size_t i = 0; i < TPU_COUNT(generations); i++)
		if (strcmp(generations[i].name, generation) == 0)
			pod->generation = &generations[i];
	if (!pod->generation)
		return refuse(refusal, REFUSED_INVALID, "pod %s has the unknown generation '%s'",
			      pod->name, generation);
	pod->spot = json_object_get_boolean(get(description, "spot"));
	snprintf(pod->end_time, sizeof(pod->end_time), "%s", get_text(description, "end_time"));
	pod->n_cubes = tpu_json_length(cubes);
	pod->cubes = allocate(pod->n_cubes, sizeof(*pod->cubes));
	for (size_t i = 0; i < pod->n_cubes; i++) {
		pod->cubes[i].pod = pod;
		if (!load_cube(&pod->cubes[i], json_object_array_get_idx(cubes, i), refusal))
			return false;
	}
	if (pod->n_cubes)
		policy_provision(pod->world, pod->cubes->partitions->wiring.topology);
	return true;
}

bool world_load(struct world *world, const json_object *description, struct refusal *refusal)
{
	struct lh_table **tables[] = { &world->cubes,      &world->hosts,    &world->instances,
				       &world->partitions, &world->policies, &world->multi_migs };
	json_object *pods = get(description, "pods");
	const char *zone_suffix;

	for (size_t i = 0; i < TPU_COUNT(tables); i++)
		*tables[i] = lh_kchar_table_new(64, NULL);
	if (!name_copy(world->project, get_text(description, "project"), "project", refusal) ||
	    !name_copy(world->zone, get_text(description, "zone"), "zone", refusal))
		return false;
	zone_suffix = strrchr(world->zone, '-');
	if (!zone_suffix)
		return refuse(refusal, REFUSED_INVALID, "the zone '%s' is not like us-central1-a",
			      world->zone);
	memcpy(world->region, world->zone, zone_suffix - world->zone);
	world->n_pods = tpu_json_length(pods);
	world->pods = allocate(world->n_pods, sizeof(*world->pods));
	for (size_t i = 0; i < world->n_pods; i++) {
		world->pods[i].world = world;
		if (!load_pod(&world->pods[i], json_object_array_get_idx(pods, i), refusal))
			return false;
	}
	return true;
}
