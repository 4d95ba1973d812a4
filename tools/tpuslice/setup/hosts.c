/* What slurm.conf learns from the inventory: the chips as a GRES, and node sets. */
#include <string.h>

#include "lib/model/inventory/hostlist.h"
#include "tools/tpuslice/discover/overwrite.h"
#include "tools/tpuslice/setup/setup.h"

struct survey {
	struct tpu_setup_plan *plan;
	bool *is_node; /* by host id */
	uint32_t n_nodes;
	bool lacks_chips;
	char *obstacle; /* to adding them */
};

static uint32_t chips_of(const struct survey *survey, uint32_t host)
{
	return tpu_inventory_pod_of(&survey->plan->config->inventory, host)->chips_per_host;
}

static void look_at(const struct tpu_site_nodes *nodes, void *context)
{
	struct survey *survey = context;
	const char *text = tpu_setup_file(survey->plan, nodes->line->file)->before;
	bool is_mixed = nodes->n_others;

	for (size_t i = 0; i < nodes->n_hosts; i++) {
		survey->n_nodes += !survey->is_node[nodes->hosts[i]];
		survey->is_node[nodes->hosts[i]] = true;
		is_mixed |= chips_of(survey, nodes->hosts[i]) != chips_of(survey, nodes->hosts[0]);
	}
	if (tpu_slurm_list_has(nodes->gres, TPU_CHIP_GRES))
		return;
	survey->lacks_chips = true;
	if (!survey->obstacle && is_mixed)
		survey->obstacle = tpu_format("%s:%u has hosts of several kinds", nodes->line->file,
					      nodes->line->first);
	else if (!survey->obstacle && text && tpu_starts_with(text, TPU_NODES_HEADING))
		survey->obstacle = tpu_format("tpuslice discover rewrites %s", nodes->line->file);
}

static void give_chips(const struct tpu_site_nodes *nodes, void *context)
{
	struct survey *survey = context;
	char *gres = tpu_format("%s%s" TPU_CHIP_GRES ":%u", nodes->gres, *nodes->gres ? "," : "",
				chips_of(survey, nodes->hosts[0]));

	if (!tpu_slurm_list_has(nodes->gres, TPU_CHIP_GRES))
		tpu_setup_set(survey->plan, nodes->line, "Gres", gres);
	free(gres);
}

static void add_to_list(struct tpu_setup_plan *plan, struct tpu_text *fragment, const char *key,
			const char *item)
{
	const char *list = tpu_slurm_conf_get(&plan->conf, key, "");
	char *longer = tpu_format("%s%s%s", list, *list ? "," : "", item);

	tpu_setup_put(plan, fragment, key, tpu_slurm_list_has(list, item) ? list : longer);
	free(longer);
}

static void add_chips(struct survey *survey, struct tpu_setup_file *fragment)
{
	struct tpu_setup_plan *plan = survey->plan;
	const struct tpu_slurm_conf *conf = &plan->conf;
	bool has_type =
		tpu_slurm_list_has(tpu_slurm_conf_get(conf, "GresTypes", ""), TPU_CHIP_GRES);
	const char *obstacle = survey->obstacle;

	if (!survey->n_nodes || survey->n_nodes < plan->config->inventory.n_named_hosts)
		obstacle = "not every TPU host is known yet";
	else if (survey->lacks_chips && tpu_site_is_configless(conf))
		obstacle = "Slurm drains a configless node that reports before it has heard of a "
			   "new GRES";
	tpu_text_printf(&fragment->appended,
			"\n# Lets sacct count chips, and limits apply to them.\n");
	if (obstacle && !has_type) {
		tpu_text_printf(&fragment->appended,
				"# Give each TPU host's NodeName line Gres=" TPU_CHIP_GRES
				":4 first.\n"
				"#GresTypes=" TPU_CHIP_GRES
				"\n#AccountingStorageTRES=gres/" TPU_CHIP_GRES "\n");
		tpu_setup_note(
			plan,
			"gres/" TPU_CHIP_GRES
			" is left out, since %s. Slices work without it, and " TPU_FRAGMENT_NAME
			" shows how to add it.",
			obstacle);
		return;
	}
	if (!has_type || (fragment->before && strstr(fragment->before, TPU_CHIPS_ADDED)))
		tpu_text_printf(&fragment->appended, TPU_CHIPS_ADDED "\n");
	if (!obstacle)
		tpu_site_for_each_nodes(conf, &plan->config->inventory, give_chips, survey);
	add_to_list(plan, &fragment->appended, "GresTypes", TPU_CHIP_GRES);
	/* Without slurmdbd, slurmctld would refuse to start. */
	if (!strstr(tpu_slurm_conf_get(conf, "AccountingStorageType", ""), "slurmdbd"))
		tpu_text_printf(&fragment->appended,
				"# With slurmdbd, add:\n#AccountingStorageTRES=gres/" TPU_CHIP_GRES
				"\n");
	else if (!obstacle ||
		 strstr(tpu_slurm_conf_get(conf, "AccountingStorageTRES", ""), TPU_CHIP_GRES))
		add_to_list(plan, &fragment->appended, "AccountingStorageTRES",
			    "gres/" TPU_CHIP_GRES);
}

static bool has_node_set(const struct tpu_slurm_conf *conf, const char *name)
{
	bool found = false;

	for (size_t i = 0; i < conf->n_lines && !found; i++) {
		char *theirs = tpu_slurm_line_get(conf->lines[i].text, "NodeSet");

		found = theirs && !strcmp(theirs, name) && !tpu_setup_in_fragment(&conf->lines[i]);
		free(theirs);
	}
	return found;
}

static void add_node_set(const struct survey *survey, struct tpu_text *fragment, const char *kind,
			 const char *name, uint32_t first, uint32_t count)
{
	const char **names = tpu_alloc(count, sizeof(*names));
	char *set = tpu_format("%s_%s", kind, name);
	size_t n_names = 0;

	for (uint32_t host = first; host < first + count; host++)
		if (survey->is_node[host])
			names[n_names++] = survey->plan->config->inventory.hosts[host].name;
	if (n_names && !has_node_set(&survey->plan->conf, set)) {
		char *hostlist = tpu_hostlist_compress(names, n_names);

		tpu_text_printf(fragment, "NodeSet=%s Nodes=%s\n", set, hostlist);
		free(hostlist);
	}
	free(set);
	free(names);
}

void tpu_setup_add_hosts(struct tpu_setup_plan *plan, struct tpu_setup_file *fragment)
{
	const struct tpu_inventory *inventory = &plan->config->inventory;
	struct survey survey = { .plan = plan,
				 .is_node = tpu_alloc((size_t)inventory->n_cubes * TPU_CUBE_HOSTS,
						      sizeof(bool)) };
	struct tpu_text *text = &fragment->appended;

	tpu_site_for_each_nodes(&plan->conf, inventory, look_at, &survey);
	add_chips(&survey, fragment);
	if (survey.n_nodes)
		tpu_text_printf(text, "\n# For the Nodes= of partitions and reservations.\n");
	for (const struct tpu_pod *pod = inventory->pods; pod < inventory->pods + inventory->n_pods;
	     pod++) {
		add_node_set(&survey, text, "pod", pod->name, pod->first_cube * TPU_CUBE_HOSTS,
			     pod->n_cubes * TPU_CUBE_HOSTS);
		for (uint32_t i = pod->first_cube;
		     !pod->n_fixed && i < pod->first_cube + pod->n_cubes; i++)
			add_node_set(&survey, text, "cube", inventory->cubes[i].name,
				     i * TPU_CUBE_HOSTS, TPU_CUBE_HOSTS);
		for (uint32_t i = pod->first_fixed; i < pod->first_fixed + pod->n_fixed; i++)
			add_node_set(&survey, text, "slice", inventory->fixed[i].name,
				     inventory->fixed[i].first_host, inventory->fixed[i].n_hosts);
	}
	free(survey.is_node);
	free(survey.obstacle);
}
