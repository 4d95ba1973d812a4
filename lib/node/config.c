#include "lib/node/config.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/client/controller.h"
#include "lib/model/config/slurm_conf.h"
#include "lib/model/config/trust.h"
#include "lib/node/script.h"

char *tpu_node_spool_path(const char *host, const char *name)
{
	struct tpu_slurm_conf conf = { 0 };
	char *conf_path = tpu_slurm_conf_find();
	char *pattern = NULL;
	struct tpu_error err;
	char *path;

	if (!tpu_slurm_conf_read(conf_path, &conf, &err))
		pattern = tpu_format(
			"%s/%s", tpu_slurm_conf_get(&conf, "SlurmdSpoolDir", "/var/spool/slurmd"),
			name);
	path = pattern ? tpu_replace(pattern, "%n", host) : NULL;
	tpu_slurm_conf_clear(&conf);
	free(conf_path);
	free(pattern);
	return path;
}

/* Takes over path, which may be NULL. */
static enum tpu_status load_file(char *path, struct tpu_config **config, struct tpu_error *err)
{
	enum tpu_status status = path ? tpu_config_load(path, config, err)
				      : tpu_fail(err, TPU_NOT_FOUND, "cannot find slurm.conf");

	free(path);
	return status;
}

static enum tpu_status load_in_force(struct tpu_config **config)
{
	struct tpu_controller controller;
	struct tpu_error err;
	enum tpu_status status = tpu_controller_load(&controller, &err);

	if (status == TPU_OK)
		status = tpu_controller_config(&controller, config, &err);
	tpu_controller_clear(&controller);
	return status;
}

enum tpu_status tpu_node_config_load(const char *host, struct tpu_config **config,
				     struct tpu_error *err)
{
	char *slurm_conf = tpu_slurm_conf_find();
	enum tpu_status status =
		load_file(slurm_conf ? tpu_config_path(slurm_conf) : NULL, config, err);

	free(slurm_conf);
	if (status == TPU_OK ||
	    (load_in_force(config) &&
	     load_file(tpu_node_spool_path(host, TPU_CONFIG_NAME), config, NULL)))
		return status;
	tpu_error_prefix(err, "using the last good configuration");
	tpu_node_script_log(err->text);
	return TPU_OK;
}

enum tpu_status tpu_node_config_keep(const char *host, const struct tpu_config *config,
				     struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;
	char *path = tpu_node_spool_path(host, TPU_CONFIG_NAME);
	char *kept = NULL;

	if (path && (tpu_trust_file(path, NULL) ||
		     tpu_file_read(path, strlen(config->flattened), &kept, NULL, NULL) ||
		     strcmp(kept, config->flattened) != 0))
		status = tpu_file_replace(path, config->flattened, 0644, err);
	free(kept);
	free(path);
	return status;
}
