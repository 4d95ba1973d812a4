/* What the three programs of a node share. With no configuration the site's scripts are unknown, so
 * the host takes no job. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/chain.h"
#include "lib/base/file.h"
#include "lib/client/scripts.h"
#include "lib/model/config/settings.h"
#include "lib/model/config/trust.h"
#include "lib/node/config.h"
#include "lib/node/script.h"

/* All three each time, so that the health check resumes no host whose prolog would be refused. */
static enum tpu_status check_scripts(const struct tpu_config *config, struct tpu_error *err)
{
	const char *paths[] = { config->chain_prolog, config->chain_epilog,
				config->chain_health_check };

	for (size_t i = 0; i < TPU_COUNT(paths); i++)
		if (tpu_trust_scripts(paths[i], err) != TPU_OK)
			return TPU_BAD_INPUT;
	return TPU_OK;
}

static enum tpu_status open_script(struct tpu_node_script *script, struct tpu_error *err)
{
	enum tpu_status status = tpu_node_config_load(script->host, &script->config, err);
	const struct tpu_inventory *inventory;
	uint32_t host;

	if (!status)
		tpu_scripts_adopt_local(script->config);
	if (status || check_scripts(script->config, err))
		return err->code;
	inventory = &script->config->inventory;
	host = tpu_inventory_host(inventory, script->host);
	if (host == TPU_NO_HOST)
		return TPU_OK;
	if (script->config->check_hosts)
		script->pod = &inventory->pods[inventory->cubes[host / TPU_CUBE_HOSTS].pod];
	script->sysfs_root = tpu_replace(script->config->sysfs_root, "%n", script->host);
	script->device_root = tpu_replace(script->config->device_root, "%n", script->host);
	script->lock_file = tpu_replace(script->config->libtpu_lock_file, "%n", script->host);
	script->log_directory = tpu_path_beside(script->lock_file, "tpu_logs");
	return TPU_OK;
}

/* The one that slurm.conf names can still clean up, though tpuslice.conf may name another. */
static void run_known_epilog(void)
{
	const char *context = getenv("SLURM_SCRIPT_CONTEXT");
	struct tpu_config known = { 0 };

	if (!context || strcmp(context, "epilog_slurmd") != 0)
		return;
	tpu_scripts_adopt_local(&known);
	if (!tpu_trust_scripts(known.chain_epilog, NULL))
		tpu_chain_run(known.chain_epilog);
	tpu_settings_clear(&tpu_cluster_settings, &known);
}

int tpu_node_script_main(int (*run)(struct tpu_node_script *script), tpu_node_drain *drain)
{
	struct tpu_node_script script = { .host = getenv("SLURMD_NODENAME") };
	int exit_status = EXIT_FAILURE;
	struct tpu_error err;

	if (!script.host) {
		fprintf(stderr, "tpuslice: SLURMD_NODENAME is not set; slurmd runs this program\n");
	} else if (open_script(&script, &err)) {
		tpu_error_prefix(&err, TPU_NO_CONFIG);
		drain(&script, &err);
		if (!script.config)
			run_known_epilog();
	} else {
		exit_status = run(&script);
	}
	tpu_chips_clear(&script.chips);
	free(script.sysfs_root);
	free(script.device_root);
	free(script.lock_file);
	free(script.log_directory);
	tpu_config_destroy(script.config);
	return exit_status;
}
