#include "tools/tpuslice/discover/cube.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/timestamp.h"
#include "lib/model/inventory/hostlist.h"
#include "tools/tpuslice/discover/tree.h"

#define ABSENT_HOST "-"

/* The cube's places, before and after. */
struct positions {
	const char *cube;
	const struct tpu_host *known; /* 16 of them */
	const struct tpu_tree_member *found[TPU_CUBE_HOSTS];
	uint16_t still_there; /* the places of the known VMs that were found, wherever */
	const char *nodes[TPU_CUBE_HOSTS];
	const char *instances[TPU_CUBE_HOSTS];
};

void tpu_draft_note(struct tpu_draft *draft, const char *kind, const char *cube, const char *format,
		    ...)
{
	struct tpu_drift *drift = tpu_resize(draft->drift, draft->n_drift + 1, sizeof(*drift));
	va_list args;

	draft->drift = drift;
	drift += draft->n_drift++;
	drift->kind = kind;
	tpu_copy(drift->cube, sizeof(drift->cube), cube);
	va_start(args, format);
	vsnprintf(drift->text, sizeof(drift->text), format, args);
	va_end(args);
}

static int find_instance(const struct tpu_host *known, const char *instance)
{
	for (int place = 0; place < TPU_CUBE_HOSTS; place++)
		if (known[place].name && strcmp(known[place].instance, instance) == 0)
			return place;
	return -1;
}

/* A host keeps its name in Slurm when its VM is replaced, and its place while the VM is gone. */
static void position(struct tpu_draft *draft, const struct tpu_found_cube *cube,
		     struct positions *positions, unsigned place)
{
	const struct tpu_tree_member *found = positions->found[place];
	const struct tpu_host *known = &positions->known[place];
	bool vacated = known->name && !(positions->still_there >> place & 1);
	const char *instance = found     ? found->host->instance
			       : vacated ? known->instance
					 : ABSENT_HOST;
	const char *node = vacated ? known->name : instance;

	if (found && found->earlier_place >= 0)
		node = positions->known[found->earlier_place].name;
	positions->nodes[place] = node;
	positions->instances[place] = instance;
	if (vacated && !found)
		tpu_draft_note(draft, "missing", positions->cube, "%s has no VM; it was %s", node,
			       instance);
	else if (vacated && found->earlier_place >= 0)
		tpu_draft_note(draft, "removed", positions->cube, "%s is no longer in the cube",
			       known->name);
	else if (vacated)
		tpu_draft_note(draft, "replaced", positions->cube, "%s is now the VM %s, not %s",
			       node, instance, known->instance);
	else if (cube->known && found && found->earlier_place < 0)
		tpu_draft_note(draft, "added", positions->cube, "%s is a new host", node);
}

static void fill_lifetime(struct tpu_draft *draft, const struct tpu_found_cube *cube,
			  struct tpu_entry *entry)
{
	const struct tpu_cube *known = cube->known;

	for (size_t i = 0; i < cube->n_hosts; i++) {
		time_t end_time = cube->hosts[i].end_time;

		entry->spot |= cube->hosts[i].spot;
		if (end_time && (!entry->end_time || end_time < entry->end_time))
			entry->end_time = end_time;
	}
	if (!known)
		return;
	if (entry->spot && !known->spot)
		tpu_draft_note(draft, "ends", known->name, "its VMs are Spot");
	if (entry->end_time && entry->end_time != known->end_time)
		tpu_draft_note(draft, "ends", known->name, "its VMs end at %s",
			       tpu_timestamp_format(entry->end_time).text);
	entry->spot |= known->spot;
	if (!entry->end_time)
		entry->end_time = known->end_time;
}

enum tpu_status tpu_draft_fill_cube(struct tpu_draft *draft, const struct tpu_found_cube *cube,
				    struct tpu_entry *entry, struct tpu_error *err)
{
	static const struct tpu_host nobody[TPU_CUBE_HOSTS];
	const struct tpu_inventory *inventory = &draft->config->inventory;
	struct positions positions = { .cube = entry->name, .known = nobody };
	struct tpu_tree_member members[TPU_CUBE_HOSTS];
	bool reordered = false;

	if (cube->known)
		positions.known =
			&inventory->hosts[(cube->known - inventory->cubes) * TPU_CUBE_HOSTS];
	for (size_t i = 0; i < cube->n_hosts && i < TPU_CUBE_HOSTS; i++) {
		members[i].host = &cube->hosts[i];
		members[i].earlier_place = find_instance(positions.known, cube->hosts[i].instance);
	}
	if (cube->n_hosts > TPU_CUBE_HOSTS || !tpu_tree_order(members, cube->n_hosts))
		return tpu_fail(err, TPU_IO,
				"the %zu VMs of %s are not one cube; if some are being replaced, "
				"try again later",
				cube->n_hosts, cube->hosts->group);
	for (size_t i = 0; i < cube->n_hosts; i++) {
		positions.found[members[i].place] = &members[i];
		if (members[i].earlier_place < 0)
			continue;
		positions.still_there |= 1U << members[i].earlier_place;
		reordered |= members[i].earlier_place != (int)members[i].place;
	}
	if (reordered)
		tpu_draft_note(draft, "reordered", entry->name, "its hosts are not in tree order");
	for (unsigned place = 0; place < TPU_CUBE_HOSTS; place++)
		position(draft, cube, &positions, place);
	fill_lifetime(draft, cube, entry);
	entry->nodes = tpu_hostlist_compress(positions.nodes, TPU_CUBE_HOSTS);
	entry->instances = tpu_hostlist_compress(positions.instances, TPU_CUBE_HOSTS);
	return TPU_OK;
}
