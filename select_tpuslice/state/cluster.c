#include "select_tpuslice/state/cluster.h"

#include "lib/base/file.h"
#include "lib/model/config/trust.h"

static struct tpu_cluster *current;
static struct tpu_error problem = { .text = "slurm.conf lacks SelectType=select/tpuslice" };

struct tpu_cluster *tpu_cluster(void)
{
	return current;
}

const char *tpu_cluster_problem(void)
{
	return problem.text;
}

static void destroy(struct tpu_cluster *cluster)
{
	if (!cluster)
		return;
	free(cluster->allowed);
	free(cluster->required);
	free(cluster->masks);
	tpu_board_destroy(cluster->board);
	tpu_node_map_destroy(cluster->nodes);
	tpu_config_destroy(cluster->config);
	free(cluster);
}

static enum tpu_status replace_from(const char *path, struct tpu_error *err)
{
	struct tpu_cluster *cluster = tpu_alloc(1, sizeof(*cluster));
	enum tpu_status status;

	status = tpu_config_load(path, &cluster->config, err);
	if (status == TPU_OK) {
		cluster->inventory = &cluster->config->inventory;
		cluster->nodes = tpu_node_map_create(cluster->inventory);
		cluster->board = tpu_board_create(cluster->inventory);
		cluster->allowed = tpu_alloc(cluster->inventory->n_cubes, sizeof(uint16_t));
		cluster->required = tpu_alloc(cluster->inventory->n_cubes, sizeof(uint16_t));
		cluster->masks = tpu_alloc(cluster->inventory->n_cubes, sizeof(uint16_t));
	}
	if (status != TPU_OK) {
		destroy(cluster);
		return status;
	}
	destroy(current);
	current = cluster;
	return TPU_OK;
}

static void keep_as_last_good(const char *directory, const char *path)
{
	struct tpu_error err;
	char *kept = NULL;
	size_t length = strlen(current->config->flattened);

	/* Unchanged is the usual case, and needs no room on the disk. */
	if ((tpu_trust_file(path, NULL) != TPU_OK ||
	     tpu_file_read(path, length, &kept, NULL, NULL) != TPU_OK ||
	     strcmp(kept, current->config->flattened) != 0) &&
	    (tpu_directory_make(directory, 0755, &err) != TPU_OK ||
	     tpu_file_replace(path, current->config->flattened, 0644, &err) != TPU_OK))
		error("tpuslice: %s; the prolog, epilog and watcher will not see this "
		      "configuration",
		      err.text);
	free(kept);
}

void tpu_cluster_load(void)
{
	char *path = tpu_config_path(slurm_conf.slurm_conf);
	char *directory = xstrdup_printf("%s/" TPU_STATE_DIRECTORY, slurm_conf.state_save_location);
	char *last_good = xstrdup_printf("%s/" TPU_CONFIG_NAME, directory);

	tpu_trust_as_slurmctld(slurm_conf.slurm_conf);
	if (replace_from(path, &problem) == TPU_OK)
		keep_as_last_good(directory, last_good);
	else if (current || replace_from(last_good, NULL) == TPU_OK)
		error("tpuslice: %s; the last good configuration stays in force", problem.text);
	else
		error("tpuslice: %s; TPU jobs are refused until it is mended", problem.text);
	if (current) {
		tpu_node_map_update(current->nodes);
		info("tpuslice: %u TPU hosts in %u pod%s", current->inventory->n_named_hosts,
		     current->inventory->n_pods, tpu_plural(current->inventory->n_pods));
		if (current->nodes->first_missing)
			error("tpuslice: %s is in tpuslice.conf but is no Slurm node; %u such "
			      "host%s",
			      current->nodes->first_missing, current->nodes->n_missing,
			      tpu_plural(current->nodes->n_missing));
	}
	free(path);
	xfree(directory);
	xfree(last_good);
}

void tpu_cluster_unload(void)
{
	destroy(current);
	current = NULL;
}
