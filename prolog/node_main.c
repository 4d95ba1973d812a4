/* tpuslice-node. Slurm drains a host whose script fails, so a bad tpuslice.conf is no failure. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/slurm/controller.h"
#include "prolog/node_duty.h"

static const struct role {
	const char *name;
	int (*run)(struct tpu_duty *duty);
} roles[] = {
	{ "prolog", tpu_node_prolog },
	{ "epilog", tpu_node_epilog },
	{ "health-check", tpu_node_health_check },
};

/* Asks slurmctld only if Slurm has not said where the files are, or this host's copy is bad. */
static enum tpu_status load_config(struct tpu_config **config, struct tpu_error *err)
{
	const char *slurm_conf = getenv("SLURM_CONF");
	char *path = slurm_conf ? tpu_config_path(slurm_conf) : NULL;
	enum tpu_status status = path ? tpu_config_load(path, config, err) : TPU_NOT_NOW;
	struct tpu_controller controller;

	free(path);
	if (status == TPU_OK || status == TPU_NOT_FOUND)
		return status;
	status = tpu_controller_load(&controller, err);
	if (status)
		return status;
	status = tpu_controller_config(&controller, config, err);
	tpu_controller_clear(&controller);
	return status;
}

static enum tpu_status open_duty(struct tpu_duty *duty, struct tpu_error *err)
{
	enum tpu_status status = load_config(&duty->config, err);
	const struct tpu_inventory *inventory;
	uint32_t host;

	if (status)
		return status;
	inventory = &duty->config->inventory;
	host = tpu_inventory_host(inventory, duty->host);
	if (host == TPU_NO_HOST || !duty->config->check_hosts)
		return TPU_OK;
	duty->pod = &inventory->pods[inventory->cubes[host / TPU_CUBE_HOSTS].pod];
	duty->sysfs_root = tpu_replace(duty->config->sysfs_root, "%n", duty->host);
	duty->device_root = tpu_replace(duty->config->device_root, "%n", duty->host);
	duty->lock_file = tpu_replace(duty->config->libtpu_lock_file, "%n", duty->host);
	if (!duty->sysfs_root || !duty->device_root || !duty->lock_file)
		return tpu_fail_no_memory(err);
	return TPU_OK;
}

static int perform(const struct role *role, const char *host)
{
	struct tpu_duty duty = { .host = host };
	int exit_status = EXIT_SUCCESS;
	struct tpu_error err;

	if (open_duty(&duty, &err)) {
		tpu_error_prefix(&err, "skipping the %s and the script chained to it", role->name);
		tpu_duty_log(err.text);
	} else {
		exit_status = role->run(&duty);
	}
	tpu_chips_clear(&duty.chips);
	free(duty.sysfs_root);
	free(duty.device_root);
	free(duty.lock_file);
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
