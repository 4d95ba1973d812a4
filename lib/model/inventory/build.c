/* Orders the entries pod by pod, gives each host its id, and refuses names used twice. */
#include "lib/model/inventory/build.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/model/inventory/unique.h"

#define ABSENT_HOST "-"
#define CUBE_CHIPS (TPU_CUBE_HOSTS * TPU_HOST_CHIPS)

/* A cube or fixed slice. */
struct member {
	const struct tpu_entry *entry;
	const struct tpu_entry *pod_entry;
	uint32_t pod;
	uint32_t first_host;
	uint32_t n_hosts;
	bool spot;
	time_t end_time;
};

struct builder {
	const struct tpu_entry *entries;
	size_t n_entries;
	struct tpu_inventory *inventory;
	struct member *members;
	size_t n_members;
	struct tpu_listing
		*listings; /* room for one per entry or host id, used by one step at a time */
};

static uint32_t least(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

/* Never NULL for a count of 0, so that NULL means failure. */
static void *allocate(size_t count, size_t size)
{
	return tpu_alloc(count ? count : 1, size);
}

static enum tpu_status add_pods(struct builder *builder, struct tpu_error *err)
{
	struct tpu_inventory *inventory = builder->inventory;

	for (size_t i = 0; i < builder->n_entries; i++) {
		const struct tpu_entry *entry = &builder->entries[i];
		struct tpu_pod *pod = &inventory->pods[inventory->n_pods];

		if (entry->kind != TPU_ENTRY_POD)
			continue;
		if (tpu_entry_check(entry, entry, err) != TPU_OK)
			return tpu_origin_blame(entry->origin, err);
		builder->listings[inventory->n_pods] = (struct tpu_listing){
			.name = entry->name,
			.entry = entry,
			.id = inventory->n_pods,
		};
		inventory->n_pods++;
		pod->generation = entry->generation;
		pod->fabric = entry->fabric;
		pod->max_cubes_setting = entry->max_cubes;
		pod->chips_per_host = entry->chips_per_host;
		pod->spot = entry->spot;
		pod->end_time = entry->end_time;
		pod->name = tpu_strdup(entry->name);
		pod->zone = tpu_strdup(entry->zone);
		pod->project = tpu_strdup(entry->project);
	}
	return tpu_listings_sort(builder->listings, inventory->n_pods, "pod", err);
}

static enum tpu_status refuse_pod(const struct tpu_inventory *inventory,
				  const struct tpu_entry *entry, struct tpu_error *err)
{
	struct tpu_suggestion suggestion = { .typed = entry->pod };

	if (!entry->pod)
		return tpu_fail(err, TPU_BAD_INPUT, "%s needs Pod=", entry->name);
	for (uint32_t i = 0; i < inventory->n_pods; i++)
		tpu_suggestion_offer(&suggestion, inventory->pods[i].name);
	if (suggestion.best)
		return tpu_fail(err, TPU_BAD_INPUT, "there is no pod %s; did you mean %s?",
				entry->pod, suggestion.best);
	return tpu_fail(err, TPU_BAD_INPUT,
			"there is no pod %s; add the line Pod=%s Generation=...", entry->pod,
			entry->pod);
}

/* The listings are still the pods'. */
static enum tpu_status add_member(struct builder *builder, const struct tpu_entry *entry,
				  struct tpu_error *err)
{
	const struct tpu_listing *listing =
		tpu_listings_find(builder->listings, builder->inventory->n_pods, entry->pod ?: "");
	const struct tpu_entry *pod;
	bool ends_with_pod;

	if (!listing)
		return refuse_pod(builder->inventory, entry, err);
	pod = listing->entry;
	if (tpu_entry_check(entry, pod, err) != TPU_OK)
		return err->code;
	ends_with_pod = pod->end_time && (!entry->end_time || pod->end_time < entry->end_time);
	builder->members[builder->n_members++] = (struct member){
		.entry = entry,
		.pod_entry = pod,
		.pod = listing->id,
		.n_hosts = entry->kind == TPU_ENTRY_CUBE
				   ? TPU_CUBE_HOSTS
				   : tpu_shape_hosts(entry->shape, pod->chips_per_host),
		.spot = entry->spot || pod->spot,
		.end_time = ends_with_pod ? pod->end_time : entry->end_time,
	};
	return TPU_OK;
}

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left;
	const struct member *b = right;

	if (a->pod != b->pod)
		return a->pod < b->pod ? -1 : 1;
	return (a->entry > b->entry) - (a->entry < b->entry);
}

static enum tpu_status add_members(struct builder *builder, struct tpu_error *err)
{
	for (size_t i = 0; i < builder->n_entries; i++) {
		const struct tpu_entry *entry = &builder->entries[i];

		if (entry->kind != TPU_ENTRY_POD && add_member(builder, entry, err) != TPU_OK)
			return tpu_origin_blame(entry->origin, err);
	}
	qsort(builder->members, builder->n_members, sizeof(*builder->members), compare_members);
	for (size_t i = 0; i < builder->n_members; i++) {
		const struct tpu_entry *entry = builder->members[i].entry;

		builder->listings[i] = (struct tpu_listing){ .name = entry->name, .entry = entry };
	}
	return tpu_listings_sort(builder->listings, builder->n_members, "cube or slice", err);
}

static bool shares_cube(const struct member *last, const struct member *next)
{
	uint32_t n_used = (last->first_host + last->n_hosts) % TPU_CUBE_HOSTS;

	return n_used && n_used + next->n_hosts <= TPU_CUBE_HOSTS && last->pod == next->pod &&
	       last->n_hosts == next->n_hosts && last->spot == next->spot &&
	       last->end_time == next->end_time;
}

static enum tpu_status check_size(const struct tpu_pod *pod, uint32_t n_cubes_in_all,
				  struct tpu_error *err)
{
	uint32_t limit = pod->generation->n_axes == 2 ? pod->generation->max_chips / CUBE_CHIPS
						      : TPU_MAX_POD_CUBES;

	if (pod->fabric != TPU_FABRIC_STATIC && pod->n_cubes > limit)
		return tpu_fail(err, TPU_BAD_INPUT,
				"pod %s is over the limit of %u cubes in a %s pod", pod->name,
				limit, pod->generation->name);
	if (n_cubes_in_all > TPU_MAX_CUBES)
		return tpu_fail(err, TPU_BAD_INPUT, "over the limit of %d cubes (%d hosts)",
				TPU_MAX_CUBES, TPU_MAX_CUBES * TPU_CUBE_HOSTS);
	return TPU_OK;
}

/* Gives each member its host ids and each pod its cubes, and counts the cubes. */
static enum tpu_status lay_out(struct builder *builder, uint32_t *n_cubes, struct tpu_error *err)
{
	for (size_t i = 0; i < builder->n_members; i++) {
		struct member *member = &builder->members[i];
		struct tpu_pod *pod = &builder->inventory->pods[member->pod];

		if (!pod->n_cubes)
			pod->first_cube = *n_cubes;
		if (i && shares_cube(member - 1, member)) {
			member->first_host = member[-1].first_host + member[-1].n_hosts;
			continue;
		}
		member->first_host = *n_cubes * TPU_CUBE_HOSTS;
		*n_cubes += (member->n_hosts + TPU_CUBE_HOSTS - 1) / TPU_CUBE_HOSTS;
		pod->n_cubes = *n_cubes - pod->first_cube;
		pod->max_cubes =
			least(least(pod->n_cubes, member->pod_entry->max_cubes ?: UINT32_MAX),
			      pod->generation->max_chips / CUBE_CHIPS);
		if (check_size(pod, *n_cubes, err) != TPU_OK)
			return tpu_origin_blame(member->entry->origin, err);
	}
	return TPU_OK;
}

static enum tpu_status refuse_empty_pods(const struct builder *builder, struct tpu_error *err)
{
	const struct tpu_pod *pod = builder->inventory->pods;

	for (size_t i = 0; i < builder->n_entries; i++) {
		const struct tpu_entry *entry = &builder->entries[i];

		if (entry->kind != TPU_ENTRY_POD || pod++->n_cubes)
			continue;
		tpu_error_set(err, TPU_BAD_INPUT, "pod %s has no %s lines; add some, or remove it",
			      entry->name, entry->fabric == TPU_FABRIC_STATIC ? "Slice" : "Cube");
		return tpu_origin_blame(entry->origin, err);
	}
	return TPU_OK;
}

static enum tpu_status expand(const struct member *member, const char *key, const char *list,
			      struct tpu_names *names, struct tpu_error *err)
{
	const struct tpu_entry *entry = member->entry;

	if (tpu_hostlist_expand(list, TPU_MAX_CUBES * TPU_CUBE_HOSTS, names, err) != TPU_OK)
		return tpu_error_prefix(err, "%s", key);
	if (names->count == member->n_hosts)
		return TPU_OK;
	if (entry->kind == TPU_ENTRY_CUBE)
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"cube %s has %zu in %s, but a cube has %d hosts; write - for an absent one",
			entry->name, names->count, key, TPU_CUBE_HOSTS);
	return tpu_fail(err, TPU_BAD_INPUT, "slice %s has %zu in %s, but a %s has %u host%s",
			entry->name, names->count, key, tpu_shape_name(entry->shape).text,
			member->n_hosts, tpu_plural(member->n_hosts));
}

/* Takes the names that it uses out of the lists. instances may be empty. */
static enum tpu_status add_host(struct tpu_inventory *inventory, const struct member *member,
				uint32_t place, struct tpu_names *nodes,
				struct tpu_names *instances, struct tpu_error *err)
{
	uint32_t id = member->first_host + place;
	struct tpu_host *host = &inventory->hosts[id];

	if (strcmp(nodes->items[place], ABSENT_HOST) == 0) {
		if (member->entry->kind == TPU_ENTRY_SLICE)
			return tpu_fail(err, TPU_BAD_INPUT, "slice %s cannot have an absent host",
					member->entry->name);
		return TPU_OK;
	}
	if (instances->count && strcmp(instances->items[place], ABSENT_HOST) == 0)
		return tpu_fail(err, TPU_BAD_INPUT, "host %s is in Nodes, but absent in Instances",
				nodes->items[place]);
	host->name = host->instance = nodes->items[place];
	nodes->items[place] = NULL;
	if (instances->count) {
		host->instance = instances->items[place];
		instances->items[place] = NULL;
	}
	inventory->cubes[id / TPU_CUBE_HOSTS].present |= 1U << id % TPU_CUBE_HOSTS;
	return TPU_OK;
}

static enum tpu_status add_hosts(struct tpu_inventory *inventory, const struct member *member,
				 struct tpu_error *err)
{
	struct tpu_names nodes = { 0 };
	struct tpu_names instances = { 0 };
	enum tpu_status status = expand(member, "Nodes", member->entry->nodes, &nodes, err);

	if (status == TPU_OK && member->entry->instances)
		status = expand(member, "Instances", member->entry->instances, &instances, err);
	for (uint32_t place = 0; status == TPU_OK && place < member->n_hosts; place++)
		status = add_host(inventory, member, place, &nodes, &instances, err);
	tpu_names_clear(&nodes);
	tpu_names_clear(&instances);
	return status;
}

static void add_cubes(struct tpu_inventory *inventory, const struct member *member)
{
	const struct tpu_entry *entry = member->entry;

	while (inventory->n_cubes * TPU_CUBE_HOSTS < member->first_host + member->n_hosts) {
		struct tpu_cube *cube = &inventory->cubes[inventory->n_cubes++];

		cube->pod = member->pod;
		cube->spot = member->spot;
		cube->end_time = member->end_time;
		cube->name = tpu_strdup(entry->name);
		cube->instance_group = tpu_strdup(entry->instance_group ?: entry->name);
	}
}

static void add_fixed_slice(struct tpu_inventory *inventory, const struct member *member)
{
	struct tpu_pod *pod = &inventory->pods[member->pod];
	struct tpu_fixed_slice *slice = &inventory->fixed[inventory->n_fixed];

	if (!pod->n_fixed++)
		pod->first_fixed = inventory->n_fixed;
	inventory->n_fixed++;
	*slice = (struct tpu_fixed_slice){
		.shape = member->entry->shape,
		.twisted = member->entry->twisted,
		.first_host = member->first_host,
		.n_hosts = member->n_hosts,
		.name = tpu_strdup(member->entry->name),
	};
}

static enum tpu_status fill(struct builder *builder, uint32_t n_cubes, struct tpu_error *err)
{
	struct tpu_inventory *inventory = builder->inventory;
	size_t n_ids = (size_t)n_cubes * TPU_CUBE_HOSTS;

	free(builder->listings);
	builder->listings = allocate(n_ids, sizeof(*builder->listings));
	inventory->cubes = allocate(n_cubes, sizeof(*inventory->cubes));
	inventory->hosts = allocate(n_ids, sizeof(*inventory->hosts));
	inventory->hosts_by_name = allocate(n_ids, sizeof(*inventory->hosts_by_name));
	for (size_t i = 0; i < builder->n_members; i++) {
		const struct member *member = &builder->members[i];

		add_cubes(inventory, member);
		if (member->entry->kind == TPU_ENTRY_SLICE)
			add_fixed_slice(inventory, member);
		if (add_hosts(inventory, member, err) != TPU_OK)
			return tpu_origin_blame(member->entry->origin, err);
	}
	return TPU_OK;
}

/* Makes a listing for each host, to its name in Slurm or in the fabric. Returns how many. */
static size_t list_hosts(struct builder *builder, bool in_fabric)
{
	const struct tpu_inventory *inventory = builder->inventory;
	size_t n_listings = 0;

	for (size_t i = 0; i < builder->n_members; i++) {
		const struct member *member = &builder->members[i];

		for (uint32_t id = member->first_host; id < member->first_host + member->n_hosts;
		     id++) {
			const struct tpu_host *host = &inventory->hosts[id];

			if (host->name)
				builder->listings[n_listings++] = (struct tpu_listing){
					.name = in_fabric ? host->instance : host->name,
					.scope = in_fabric ? &inventory->pods[member->pod] : NULL,
					.entry = member->entry,
					.id = id,
				};
		}
	}
	return n_listings;
}

static size_t list_instance_groups(struct builder *builder)
{
	for (size_t i = 0; i < builder->n_members; i++) {
		const struct member *member = &builder->members[i];

		builder->listings[i] = (struct tpu_listing){
			.name = member->entry->instance_group ?: member->entry->name,
			.scope = &builder->inventory->pods[member->pod],
			.entry = member->entry,
		};
	}
	return builder->n_members;
}

static enum tpu_status index_names(struct builder *builder, struct tpu_error *err)
{
	struct tpu_inventory *inventory = builder->inventory;
	struct tpu_listing *listings = builder->listings;

	inventory->n_named_hosts = (uint32_t)list_hosts(builder, false);
	if (tpu_listings_sort(listings, inventory->n_named_hosts, "host", err) != TPU_OK)
		return err->code;
	for (uint32_t i = 0; i < inventory->n_named_hosts; i++)
		inventory->hosts_by_name[i] = listings[i].id;
	if (tpu_listings_sort(listings, list_hosts(builder, true), "instance", err) != TPU_OK)
		return err->code;
	return tpu_listings_sort(listings, list_instance_groups(builder), "instance group", err);
}

static enum tpu_status build(struct builder *builder, struct tpu_error *err)
{
	uint32_t n_cubes = 0;

	if (add_pods(builder, err) != TPU_OK || add_members(builder, err) != TPU_OK ||
	    lay_out(builder, &n_cubes, err) != TPU_OK ||
	    refuse_empty_pods(builder, err) != TPU_OK || fill(builder, n_cubes, err) != TPU_OK)
		return err->code;
	return index_names(builder, err);
}

enum tpu_status tpu_inventory_build(const struct tpu_entry *entries, size_t n_entries,
				    struct tpu_inventory *inventory, struct tpu_error *err)
{
	struct builder builder = {
		.entries = entries,
		.n_entries = n_entries,
		.inventory = inventory,
		.members = allocate(n_entries, sizeof(*builder.members)),
		.listings = allocate(n_entries, sizeof(*builder.listings)),
	};
	size_t n_of_kind[TPU_ENTRY_KINDS] = { 0 };
	enum tpu_status status;

	for (size_t i = 0; i < n_entries; i++)
		n_of_kind[entries[i].kind]++;
	inventory->pods = allocate(n_of_kind[TPU_ENTRY_POD], sizeof(*inventory->pods));
	inventory->fixed = allocate(n_of_kind[TPU_ENTRY_SLICE], sizeof(*inventory->fixed));
	status = build(&builder, err);
	free(builder.members);
	free(builder.listings);
	return status;
}
