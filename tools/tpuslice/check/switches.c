#include "tools/tpuslice/check/switches.h"

#include <string.h>

#include "lib/base/file.h"
#include "lib/policy/placement/grant.h"
#include "tools/tpuslice/check/site.h"

struct tree {
	const struct tpu_inventory *inventory;
	struct tpu_slurm_conf file;
	char **names; /* by line; NULL for one that is no switch */
	bool *visited;
};

static void add_hosts_below(struct tree *tree, size_t line, uint16_t *hosts)
{
	char *nodes = tpu_slurm_line_get(tree->file.lines[line].text, "Nodes");
	char *switches = tpu_slurm_line_get(tree->file.lines[line].text, "Switches");
	struct tpu_names children = { 0 };
	struct tpu_error err;

	tree->visited[line] = true;
	if (nodes)
		tpu_hosts_add_list(tree->inventory, nodes, hosts, &err);
	if (switches)
		tpu_hostlist_expand(switches, TPU_MAX_NODE_NAMES, &children, &err);
	for (size_t child = 0; child < children.count; child++)
		for (size_t i = 0; i < tree->file.n_lines; i++)
			if (!tree->visited[i] && tree->names[i] &&
			    !strcmp(tree->names[i], children.items[child]))
				add_hosts_below(tree, i, hosts);
	tpu_names_clear(&children);
	free(switches);
	free(nodes);
}

static bool has_whole(struct tree *tree, size_t line, const struct tpu_pod *pod)
{
	uint16_t *hosts = tpu_alloc(tree->inventory->n_cubes, sizeof(*hosts));
	bool is_whole = true;

	memset(tree->visited, 0, tree->file.n_lines * sizeof(*tree->visited));
	add_hosts_below(tree, line, hosts);
	for (uint32_t cube = pod->first_cube; cube < pod->first_cube + pod->n_cubes; cube++)
		is_whole &= hosts[cube] == tree->inventory->cubes[cube].present;
	free(hosts);
	return is_whole;
}

const struct tpu_pod *tpu_switches_find_split_pod(const struct tpu_slurm_conf *conf,
						  const struct tpu_inventory *inventory)
{
	char *path = tpu_path_beside(conf->path, "topology.conf");
	struct tree tree = { .inventory = inventory };
	bool is_read = tpu_slurm_conf_read(path, &tree.file, NULL) == TPU_OK;
	const struct tpu_pod *split = NULL;

	tree.names = tpu_alloc(tree.file.n_lines, sizeof(*tree.names));
	tree.visited = tpu_alloc(tree.file.n_lines, sizeof(*tree.visited));
	for (size_t i = 0; i < tree.file.n_lines; i++)
		tree.names[i] = tpu_slurm_line_get(tree.file.lines[i].text, "SwitchName");
	for (uint32_t pod = 0; is_read && !split && pod < inventory->n_pods; pod++) {
		/* No slice of a static pod spans it. */
		split = inventory->pods[pod].n_fixed ? NULL : &inventory->pods[pod];
		/* The top switches usually come last. */
		for (size_t i = tree.file.n_lines; split && i--;)
			if (tree.names[i] && has_whole(&tree, i, split))
				split = NULL;
	}
	for (size_t i = 0; i < tree.file.n_lines; i++)
		free(tree.names[i]);
	free(tree.names);
	free(tree.visited);
	tpu_slurm_conf_clear(&tree.file);
	free(path);
	return split;
}
