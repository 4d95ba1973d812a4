#include "spank_tpu/site.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/model/config/config.h"
#include "lib/node/cache.h"
#include "lib/node/chips.h"
#include "spank_tpu/handover.h"

#define CACHE_VARIABLE "JAX_COMPILATION_CACHE_DIR"

static enum tpu_status bind_to_chips(spank_t spank, const struct tpu_config *config,
				     const struct tpu_generation *generation,
				     const struct tpu_position *position, struct tpu_error *err)
{
	struct tpu_chip_range range = tpu_position_chips(position);
	bool user_binds_memory = tpu_step_variable(spank, "SLURM_MEM_BIND_TYPE");
	char *root =
		tpu_replace(config->sysfs_root, "%n", tpu_step_variable(spank, "SLURMD_NODENAME"));
	struct tpu_chips chips = { 0 };
	enum tpu_status status = tpu_chips_find(root, generation, &chips, err);

	if (!status)
		status = tpu_chips_bind(&chips, range.first, range.count, !user_binds_memory, err);
	tpu_chips_clear(&chips);
	free(root);
	return status ? tpu_error_prefix(err, "the task is not bound to its chips") : TPU_OK;
}

static enum tpu_status add_cache(const char *setting, struct tpu_variables *variables,
				 struct tpu_error *err)
{
	const struct passwd *user = getpwuid(geteuid());
	char *directory;

	if (!user)
		tpu_error_set(err, TPU_NOT_FOUND, "uid %u has no name", geteuid());
	if (!user || tpu_cache_directory(setting, user->pw_name, &directory, err))
		return tpu_error_prefix(err, "there is no compilation cache");
	tpu_variables_default(variables, CACHE_VARIABLE, directory);
	free(directory);
	return TPU_OK;
}

static enum tpu_status load_settings(struct tpu_config **config, struct tpu_error *err)
{
	/* slurmd sets this, whether or not it was started with it. */
	const char *slurm_conf = getenv("SLURM_CONF");
	char *path = slurm_conf ? tpu_config_path(slurm_conf) : NULL;
	enum tpu_status status = path ? tpu_config_load_settings(path, config, err) : TPU_NOT_FOUND;

	free(path);
	if (status == TPU_OK || status == TPU_NOT_FOUND)
		return TPU_OK;
	return tpu_error_prefix(err, "there is no binding and no compilation cache");
}

enum tpu_status tpu_site_apply(spank_t spank, const struct tpu_job_record *record,
			       const struct tpu_position *position, struct tpu_variables *variables,
			       struct tpu_error *err)
{
	/* A task that has all of a host's chips is next to all of its CPUs. */
	bool wants_binding =
		position->n_local > 1 && record->request.framework != TPU_FRAMEWORK_NONE;
	bool wants_cache =
		tpu_request_uses_jax(&record->request) && !tpu_step_variable(spank, CACHE_VARIABLE);
	struct tpu_config *config = NULL;
	enum tpu_status status =
		wants_binding || wants_cache ? load_settings(&config, err) : TPU_OK;

	if (!config)
		return status;
	if (wants_binding && config->bind_tasks)
		status = bind_to_chips(spank, config, record->request.generation, position, err);
	if (wants_cache && config->compilation_cache &&
	    add_cache(config->compilation_cache, variables, err))
		status = err->code;
	tpu_config_destroy(config);
	return status;
}

struct tpu_setup tpu_site_review(const char *host)
{
	struct tpu_config *config = NULL;
	struct tpu_setup setup = { 0 };
	struct tpu_error err;

	load_settings(&config, &err);
	if (config && config->check_hosts)
		setup = tpu_setup_review(config, host);
	tpu_config_destroy(config);
	return setup;
}
