/* tpuslice-node. With no configuration the site's scripts are unknown, so the host takes no job. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/client/scripts.h"
#include "lib/model/config/trust.h"
#include "prolog/node_config.h"
#include "prolog/node_duty.h"

static const struct role {
	const char *name;
	int (*run)(struct tpu_duty *duty);
	void (*drain)(const struct tpu_duty *duty, const struct tpu_error *fault);
} roles[] = {
	{ "prolog", tpu_node_prolog, tpu_duty_drain },
	{ "epilog", tpu_node_epilog, tpu_duty_drain_unclean },
	{ "health-check", tpu_node_health_check, tpu_duty_drain },
};

/* All three each time, so that the health check resumes no host whose prolog would be refused. */
static enum tpu_status check_scripts(const struct tpu_config *config, struct tpu_error *err)
{
	const char *paths[] = { config->chain_prolog, config->chain_epilog,
				config->chain_health_check };

	for (size_t i = 0; i < TPU_COUNT(paths); i++)
		if (paths[i] && tpu_trust_file(paths[i], err) == TPU_BAD_INPUT)
			return TPU_BAD_INPUT;
	return TPU_OK;
}

static enum tpu_status open_duty(struct tpu_duty *duty, struct tpu_error *err)
{
	enum tpu_status status = tpu_node_config_load(duty->host, &duty->config, err);
	const struct tpu_inventory *inventory;
	uint32_t host;

	if (!status)
		tpu_scripts_adopt_local(duty->config);
	if (status || check_scripts(duty->config, err))
		return err->code;
	inventory = &duty->config->inventory;
	host = tpu_inventory_host(inventory, duty->host);
	if (host == TPU_NO_HOST)
		return TPU_OK;
	if (duty->config->check_hosts)
		duty->pod = &inventory->pods[inventory->cubes[host / TPU_CUBE_HOSTS].pod];
	duty->sysfs_root = tpu_replace(duty->config->sysfs_root, "%n", duty->host);
	duty->device_root = tpu_replace(duty->config->device_root, "%n", duty->host);
	duty->lock_file = tpu_replace(duty->config->libtpu_lock_file, "%n", duty->host);
	duty->log_directory = tpu_path_beside(duty->lock_file, "tpu_logs");
	return TPU_OK;
}

static int perform(const struct role *role, const char *host)
{
	struct tpu_duty duty = { .host = host };
	int exit_status = EXIT_FAILURE;
	struct tpu_error err;

	if (open_duty(&duty, &err)) {
		tpu_error_prefix(&err, TPU_NO_CONFIG);
		role->drain(&duty, &err);
	} else {
		exit_status = role->run(&duty);
	}
	tpu_chips_clear(&duty.chips);
	free(duty.sysfs_root);
	free(duty.device_root);
	free(duty.lock_file);
	free(duty.log_directory);
	tpu_config_destroy(duty.config);
	return exit_status;
}

int main(int argc, char **argv)
{
	const char *host = getenv("SLURMD_NODENAME");

	for (size_t i = 0; host && argc == 2 && i < TPU_COUNT(roles); i++) {
		if (strcmp(argv[1], roles[i].name) == 0)
			return perform(&roles[i], host);
	}
	fprintf(stderr, "Usage: SLURMD_NODENAME=NODE tpuslice-node prolog|epilog|health-check\n");
	return 2;
}
