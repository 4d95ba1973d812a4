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

static uint32_t parameter(const slurm_conf_t *conf, const char *key, uint32_t otherwise)
{
	const char *found = conf->sched_params ? strcasestr(conf->sched_params, key) : NULL;
	long value = found ? strtol(found + strlen(key), NULL, 10) : 0;

	return value > 0 && value <= INT32_MAX / 60 ? (uint32_t)value : otherwise;
}

static struct tpu_backfill backfill_of(const slurm_conf_t *conf)
{
	return (struct tpu_backfill){
		.is_on = conf->schedtype && strstr(conf->schedtype, "backfill") &&
			 !(conf->sched_params && strcasestr(conf->sched_params, "bf_interval=-1")),
		.interval_s = parameter(conf, "bf_interval=", 30),
		.resolution_s = parameter(conf, "bf_resolution=", 60),
		.window_s = parameter(conf, "bf_window=", 1440) * 60,
		.max_jobs = parameter(conf, "bf_max_job_test=", 500),
		.max_array_tasks = parameter(conf, "bf_max_job_array_resv=", 20),
	};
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
		.hides_reservations = conf->private_data & PRIVATE_DATA_RESERVATIONS,
		.backfill = backfill_of(conf),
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
