/* A draft as lines of tpuslice.conf and slurm.conf. Settings at their default are left out. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/timestamp.h"
#include "lib/model/inventory/hostlist.h"
#include "tools/tpuslice/discover/draft.h"

static void write_unless(struct tpu_text *text, const char *key, const char *value,
			 const char *usual)
{
	if (value && (!usual || strcmp(value, usual) != 0))
		tpu_text_printf(text, " %s=%s", key, value);
}

static void write_entry(const struct tpu_config *config, const struct tpu_entry *entry,
			struct tpu_text *text)
{
	if (entry->kind == TPU_ENTRY_POD) {
		tpu_text_printf(text, "Pod=%s Generation=%s", entry->name, entry->generation->name);
		write_unless(text, "Fabric", tpu_fabric_names[entry->fabric],
			     tpu_fabric_names[config->fabric]);
		write_unless(text, "Project", entry->project, config->project);
		write_unless(text, "Zone", entry->zone, config->zone);
	} else {
		tpu_text_printf(text, "Cube=%s Pod=%s Nodes=%s", entry->name, entry->pod,
				entry->nodes);
		write_unless(text, "InstanceGroup", entry->instance_group, entry->name);
		write_unless(text, "Instances", entry->instances, entry->nodes);
	}
	if (entry->max_cubes)
		tpu_text_printf(text, " MaxCubes=%u", entry->max_cubes);
	if (entry->spot)
		tpu_text_printf(text, " Spot=yes");
	if (entry->end_time)
		tpu_text_printf(text, " EndTime=%s", tpu_timestamp_format(entry->end_time).text);
	tpu_text_printf(text, "\n");
}

static void write_nodes(const struct tpu_host *hosts, struct tpu_text *text)
{
	const char *named_as_vm[TPU_CUBE_HOSTS];
	size_t count = 0;
	char *list;

	for (const struct tpu_host *host = hosts; host < hosts + TPU_CUBE_HOSTS; host++)
		if (host->name && strcmp(host->name, host->instance) == 0)
			named_as_vm[count++] = host->name;
		else if (host->name)
			tpu_text_printf(text, "NodeName=%s NodeHostname=%s\n", host->name,
					host->instance);
	if (!count)
		return;
	list = tpu_hostlist_compress(named_as_vm, count);
	tpu_text_printf(text, "NodeName=%s\n", list);
	free(list);
}

enum tpu_status tpu_draft_write(const struct tpu_draft *draft, struct tpu_text *inventory,
				struct tpu_text *nodes, struct tpu_error *err)
{
	struct tpu_inventory built = { 0 };
	/* Building it shows that slurmctld will accept it. */
	enum tpu_status status = tpu_inventory_build(draft->entries, draft->n_entries, &built, err);

	for (size_t i = 0; status == TPU_OK && i < draft->n_entries; i++)
		write_entry(draft->config, &draft->entries[i], inventory);
	for (uint32_t cube = 0; status == TPU_OK && cube < built.n_cubes; cube++)
		write_nodes(&built.hosts[cube * TPU_CUBE_HOSTS], nodes);
	tpu_inventory_clear(&built);
	return status;
}
