/* Sorts found hosts into cubes and pods, and names them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/array.h"
#include "lib/model/config/settings.h"
#include "tools/tpuslice/discover/cube.h"
#include "tools/tpuslice/discover/explore.h"

struct drafter {
	struct tpu_draft *draft;
	const struct tpu_inventory *known;
	enum tpu_fabric_kind kind;
	const struct tpu_discovery *discovery;
	struct tpu_found_cube *cubes;
	size_t n_cubes;
};

static bool same(const char *a, const char *b)
{
	return a && strcmp(a, b) == 0; /* a is NULL for an absent host */
}

static bool is_covered(const struct drafter *drafter, const struct tpu_cube *cube)
{
	return tpu_discovery_covers(drafter->discovery, drafter->kind,
				    &drafter->known->pods[cube->pod]);
}

static const struct tpu_cube *find_known(const struct drafter *drafter, const char *group)
{
	for (uint32_t i = 0; i < drafter->known->n_cubes; i++)
		if (same(drafter->known->cubes[i].instance_group, group) &&
		    is_covered(drafter, &drafter->known->cubes[i]))
			return &drafter->known->cubes[i];
	return NULL;
}

static int compare_groups(const void *left, const void *right)
{
	const struct tpu_found_host *a = left, *b = right;

	return strverscmp(a->group, b->group);
}

/* Known cubes keep their order, and new ones follow by name. */
static int compare_cubes(const void *left, const void *right)
{
	const struct tpu_found_cube *a = left, *b = right;

	if (a->known && b->known)
		return TPU_ORDER(a->known, b->known);
	if (a->known || b->known)
		return a->known ? -1 : 1;
	return compare_groups(a->hosts, b->hosts);
}

static bool has_instance(const struct tpu_found_cube *cube, const char *instance)
{
	for (size_t i = 0; i < cube->n_hosts; i++)
		if (same(instance, cube->hosts[i].instance))
			return true;
	return false;
}

/* The VMs of a static or exec pod may be listed too. Drafting them would give them two pods. */
static bool is_kept_by_hand(const struct tpu_inventory *known, const struct tpu_found_cube *cube)
{
	for (uint32_t id = 0; id < known->n_cubes * TPU_CUBE_HOSTS; id++)
		if (!tpu_fabric_can_list(tpu_inventory_pod_of(known, id)->fabric) &&
		    has_instance(cube, known->hosts[id].instance))
			return true;
	return false;
}

static void drop_cubes_kept_by_hand(struct drafter *drafter)
{
	size_t n_left = 0;

	for (size_t i = 0; i < drafter->n_cubes; i++)
		if (drafter->cubes[i].known || !is_kept_by_hand(drafter->known, &drafter->cubes[i]))
			drafter->cubes[n_left++] = drafter->cubes[i];
	drafter->n_cubes = n_left;
}

static void sort_into_cubes(struct drafter *drafter, struct tpu_found_host *hosts, size_t n_hosts)
{
	if (n_hosts)
		qsort(hosts, n_hosts, sizeof(*hosts), compare_groups);
	for (size_t i = 0; i < n_hosts; i++) {
		if (!i || compare_groups(&hosts[i - 1], &hosts[i]) != 0)
			drafter->cubes[drafter->n_cubes++] = (struct tpu_found_cube){
				.hosts = &hosts[i],
				.known = find_known(drafter, hosts[i].group),
			};
		drafter->cubes[drafter->n_cubes - 1].n_hosts++;
	}
	drop_cubes_kept_by_hand(drafter);
	qsort(drafter->cubes, drafter->n_cubes, sizeof(*drafter->cubes), compare_cubes);
}

static bool is_drafted(const struct tpu_draft *draft, enum tpu_entry_kind kind, const char *name)
{
	for (size_t i = 0; i < draft->n_entries; i++)
		if (draft->entries[i].kind == kind && same(draft->entries[i].name, name))
			return true;
	return false;
}

/* The entries have room for all that this discovery can add. */
static struct tpu_entry *add_entry(struct tpu_draft *draft, enum tpu_entry_kind kind,
				   const char *name)
{
	struct tpu_entry *entry = &draft->entries[draft->n_entries++];

	*entry = (struct tpu_entry){
		.kind = kind,
		.origin = { "the discovered inventory", (uint32_t)draft->n_entries },
		.name = tpu_strdup(name),
	};
	return entry;
}

/* A block takes the name of its first cube's pod, unless another block has taken it. */
static const struct tpu_entry *add_pod(struct drafter *drafter, const struct tpu_found_cube *first)
{
	struct tpu_draft *draft = drafter->draft;
	const struct tpu_pod *known =
		first->known ? &drafter->known->pods[first->known->pod] : NULL;
	struct tpu_entry *entry;
	unsigned number = 0;
	char name[16];

	if (known && is_drafted(draft, TPU_ENTRY_POD, known->name))
		known = NULL;
	do
		snprintf(name, sizeof(name), "p%u", number++);
	while (is_drafted(draft, TPU_ENTRY_POD, name) || tpu_inventory_pod(drafter->known, name));
	entry = add_entry(draft, TPU_ENTRY_POD, known ? known->name : name);
	entry->generation = first->hosts->generation;
	entry->fabric = drafter->kind;
	entry->project = tpu_strdup(drafter->discovery->project);
	entry->zone = tpu_strdup(drafter->discovery->zone);
	entry->max_cubes = known ? known->max_cubes_setting : 0;
	entry->spot = known && known->spot;
	entry->end_time = known ? known->end_time : 0;
	entry->chips_per_host = TPU_HOST_CHIPS;
	if (known && known->generation != entry->generation)
		tpu_draft_note(draft, "replaced", first->known->name, "pod %s is %s, not %s",
			       known->name, entry->generation->name, known->generation->name);
	return entry;
}

static enum tpu_status add_cube(struct drafter *drafter, const struct tpu_found_cube *cube,
				const char *pod, struct tpu_error *err)
{
	struct tpu_draft *draft = drafter->draft;
	const char *name = cube->known ? cube->known->name : cube->hosts->group;
	struct tpu_entry *entry;
	char qualified[64];

	/* Instance groups of different zones may share a name. */
	if (!cube->known &&
	    (tpu_inventory_cube(drafter->known, name) || is_drafted(draft, TPU_ENTRY_CUBE, name))) {
		snprintf(qualified, sizeof(qualified), "%.15s-%.47s", pod, name);
		name = qualified;
	}
	entry = add_entry(draft, TPU_ENTRY_CUBE, name);
	entry->pod = tpu_strdup(pod);
	entry->instance_group = tpu_strdup(cube->hosts->group);
	if (!cube->known)
		tpu_draft_note(draft, "added", name, "a new cube of %zu host%s in pod %s",
			       cube->n_hosts, tpu_plural(cube->n_hosts), pod);
	else if (!same(drafter->known->pods[cube->known->pod].name, pod))
		tpu_draft_note(draft, "moved", name, "it is in pod %s, not %s", pod,
			       drafter->known->pods[cube->known->pod].name);
	return tpu_draft_fill_cube(draft, cube, entry, err);
}

/* A copy on the cube's line would outlast a change to the pod's. */
static void leave_to_pod(struct tpu_entry *cube, const struct tpu_entry *pod)
{
	cube->spot &= !pod->spot;
	if (cube->end_time == pod->end_time)
		cube->end_time = 0;
}

/* Does nothing unless this is the first cube of its block. */
static enum tpu_status add_block(struct drafter *drafter, size_t first, struct tpu_error *err)
{
	uint64_t block = drafter->cubes[first].hosts->block;
	enum tpu_status status = TPU_OK;
	const struct tpu_entry *pod;

	for (size_t i = 0; i < first; i++)
		if (drafter->cubes[i].hosts->block == block)
			return TPU_OK;
	pod = add_pod(drafter, &drafter->cubes[first]);
	for (size_t i = first; i < drafter->n_cubes && status == TPU_OK; i++) {
		if (drafter->cubes[i].hosts->block != block)
			continue;
		status = add_cube(drafter, &drafter->cubes[i], pod->name, err);
		leave_to_pod(&drafter->draft->entries[drafter->draft->n_entries - 1], pod);
	}
	return status;
}

static void note_removed_cubes(const struct drafter *drafter)
{
	for (uint32_t i = 0; i < drafter->known->n_cubes; i++) {
		const struct tpu_cube *cube = &drafter->known->cubes[i];

		if (is_covered(drafter, cube) &&
		    !is_drafted(drafter->draft, TPU_ENTRY_CUBE, cube->name))
			tpu_draft_note(drafter->draft, "removed", cube->name,
				       "the fabric has no VM in %s", cube->instance_group);
	}
}

enum tpu_status tpu_draft_add(struct tpu_draft *draft, enum tpu_fabric_kind kind,
			      struct tpu_discovery *discovery, struct tpu_error *err)
{
	struct drafter drafter = { draft, &draft->config->inventory, kind, discovery,
				   .cubes = tpu_alloc(discovery->n_hosts + 1,
						      sizeof(*drafter.cubes)) };
	enum tpu_status status = TPU_OK;
	struct tpu_entry *entries;

	sort_into_cubes(&drafter, discovery->hosts, discovery->n_hosts);
	entries = tpu_resize(draft->entries, draft->n_entries + 2 * drafter.n_cubes + 1,
			     sizeof(*entries));
	draft->entries = entries;
	for (size_t i = 0; i < drafter.n_cubes && status == TPU_OK; i++)
		status = add_block(&drafter, i, err);
	note_removed_cubes(&drafter);
	free(drafter.cubes);
	return status;
}

void tpu_draft_clear(struct tpu_draft *draft)
{
	for (size_t i = 0; i < draft->n_entries; i++)
		tpu_settings_clear(&tpu_entry_settings[draft->entries[i].kind], &draft->entries[i]);
	free(draft->entries);
	free(draft->drift);
	*draft = (struct tpu_draft){ 0 };
}
