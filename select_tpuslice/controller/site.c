#include "select_tpuslice/controller/site.h"

#include "lib/base/file.h"

static struct tpu_site *current;
static struct tpu_error problem = { .text = "slurm.conf lacks SelectType=select/tpuslice" };

struct tpu_site *tpu_site(void)
{
	return current;
}

const char *tpu_site_problem(void)
{
	return problem.text;
}

static void destroy(struct tpu_site *site)
{
	if (!site)
		return;
	free(site->allowed);
	free(site->required);
	free(site->masks);
	tpu_board_destroy(site->board);
	tpu_node_map_destroy(site->nodes);
	tpu_config_destroy(site->config);
	free(site);
}

static enum tpu_status replace_from(const char *path, struct tpu_error *err)
{
	struct tpu_site *site = calloc(1, sizeof(*site));
	enum tpu_status status;

	status = site && path ? tpu_config_load(path, &site->config, err) : tpu_fail_no_memory(err);
	if (status == TPU_OK) {
		site->inventory = &site->config->inventory;
		site->nodes = tpu_node_map_create(site->inventory);
		site->board = tpu_board_create(site->inventory);
		site->allowed = calloc(site->inventory->n_cubes + 1, sizeof(uint16_t));
		site->required = calloc(site->inventory->n_cubes + 1, sizeof(uint16_t));
		site->masks = calloc(site->inventory->n_cubes + 1, sizeof(uint16_t));
		if (!site->nodes || !site->board || !site->allowed || !site->required ||
		    !site->masks)
			status = tpu_fail_no_memory(err);
	}
	if (status != TPU_OK) {
		destroy(site);
		return status;
	}
	destroy(current);
	current = site;
	return TPU_OK;
}

static void keep_as_last_good(const char *directory, const char *path)
{
	struct tpu_error err;
	char *kept = NULL;
	size_t length = strlen(current->config->flattened);

	/* Unchanged is the usual case, and needs no room on the disk. */
	if ((tpu_file_read(path, length, &kept, NULL, NULL) != TPU_OK ||
	     strcmp(kept, current->config->flattened) != 0) &&
	    (tpu_directory_make(directory, 0755, &err) != TPU_OK ||
	     tpu_file_replace(path, current->config->flattened, 0644, &err) != TPU_OK))
		error("tpuslice: %s; the prolog, epilog and watcher will not see this "
		      "configuration",
		      err.text);
	free(kept);
}

void tpu_site_load(void)
{
	char *path = tpu_config_path(slurm_conf.slurm_conf);
	char *directory = xstrdup_printf("%s/" TPU_STATE_DIRECTORY, slurm_conf.state_save_location);
	char *last_good = xstrdup_printf("%s/" TPU_CONFIG_NAME, directory);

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

void tpu_site_unload(void)
{
	destroy(current);
	current = NULL;
}
