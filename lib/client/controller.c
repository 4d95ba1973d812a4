#include "lib/client/controller.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/client/rpc.h"

static bool ready;

void tpu_slurm_adopt(void)
{
	ready = true;
}

enum tpu_status tpu_slurm_init(struct tpu_error *err)
{
	const char *path = getenv("SLURM_CONF");

	if (ready)
		return TPU_OK;
	/* Slurm would retry for a minute, or look for a controller in the DNS. */
	if (path && access(path, R_OK) != 0)
		return tpu_fail(err, TPU_IO, "cannot read SLURM_CONF=%s: %s", path,
				strerror(errno));
	slurm_init(NULL);
	ready = true;
	return TPU_OK;
}

enum tpu_status tpu_controller_load(struct tpu_controller *controller, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);
	const char *own_path = getenv("SLURM_CONF");
	slurm_conf_t *conf = NULL;
	int result, n_tries = 0;

	*controller = (struct tpu_controller){ 0 };
	if (status != TPU_OK)
		return status;
	do
		result = slurm_load_ctl_conf(0, &conf);
	while (tpu_rpc_was_cut_off(result, &n_tries));
	status = tpu_rpc_status(result, err, "reach slurmctld");
	if (status != TPU_OK)
		return status;
	*controller = (struct tpu_controller){
		.cluster = tpu_rpc_copy(conf->cluster_name),
		.version = tpu_rpc_copy(conf->version),
		.select_type = tpu_rpc_copy(conf->select_type),
		.slurm_conf_path = tpu_rpc_copy(own_path ? own_path : conf->slurm_conf),
		.state_directory = tpu_format("%s/" TPU_STATE_DIRECTORY, conf->state_save_location),
		.slurm_user = conf->slurm_user_id,
		.hides_jobs = conf->private_data & PRIVATE_DATA_JOBS,
		.hides_nodes = conf->private_data & PRIVATE_DATA_NODES,
		.tracks_by_group = conf->proctrack_type && strstr(conf->proctrack_type, "pgid"),
	};
	compat_free_conf(conf);
	return TPU_OK;
}

void tpu_controller_clear(struct tpu_controller *controller)
{
	free(controller->cluster);
	free(controller->version);
	free(controller->select_type);
	free(controller->slurm_conf_path);
	free(controller->state_directory);
	*controller = (struct tpu_controller){ 0 };
}

enum tpu_status tpu_controller_config(const struct tpu_controller *controller,
				      struct tpu_config **config, struct tpu_error *err)
{
	char *path = tpu_format("%s/" TPU_CONFIG_NAME, controller->state_directory);
	enum tpu_status status;

	if (access(path, R_OK) != 0) {
		free(path);
		path = tpu_config_path(controller->slurm_conf_path);
	}
	status = tpu_config_load(path, config, err);
	free(path);
	return status;
}
