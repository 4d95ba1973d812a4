#include "lib/client/scripts.h"

#include <slurm/slurm_version.h>
#include <stdlib.h>
#include <string.h>

#include "lib/model/config/settings.h"

#define HAS_SCRIPT_LISTS (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 5, 0))

const struct tpu_slurm_script tpu_slurm_scripts[TPU_SLURM_SCRIPTS] = {
	{ "PrologSlurmctld", "prolog-controller", "ChainPrologSlurmctld", true, HAS_SCRIPT_LISTS },
	{ "EpilogSlurmctld", "epilog-controller", "ChainEpilogSlurmctld", true, HAS_SCRIPT_LISTS },
	{ "Prolog", "prolog-node", "ChainProlog", false, HAS_SCRIPT_LISTS },
	{ "Epilog", "epilog-node", "ChainEpilog", false, HAS_SCRIPT_LISTS },
	{ "HealthCheckProgram", "health-check", "ChainHealthCheck", false, false },
};

const char *tpu_scripts_find_ours(const struct tpu_slurm_conf *conf,
				  const struct tpu_slurm_script *script)
{
	for (size_t i = conf->n_settings; i--;) {
		const struct tpu_slurm_setting *setting = &conf->settings[i];

		if (strcasecmp(setting->key, script->key) != 0)
			continue;
		if (strcmp(basename(setting->value), script->name) == 0)
			return setting->value;
		if (!script->may_be_list)
			break;
	}
	return NULL;
}

/* A site's script may have the same name. Another installation's is in a directory like ours. */
bool tpu_scripts_is_ours(const char *path, const char *ours)
{
	return strcmp(path, ours) == 0 ||
	       (strstr(path, "/libexec/tpuslice/") && strcmp(basename(path), basename(ours)) == 0);
}

const struct tpu_slurm_setting *tpu_scripts_find_dropped(const struct tpu_slurm_conf *conf,
							 const struct tpu_slurm_script *script)
{
	const char *ours = script->may_be_list ? NULL : tpu_scripts_find_ours(conf, script);

	for (size_t i = conf->n_settings; ours && i--;) {
		const struct tpu_slurm_setting *setting = &conf->settings[i];

		if (!strcasecmp(setting->key, script->key) &&
		    !tpu_scripts_is_ours(setting->value, ours))
			return *setting->value ? setting : NULL;
	}
	return NULL;
}

bool tpu_scripts_lists(const struct tpu_slurm_conf *conf, const struct tpu_slurm_script *script,
		       const char *path)
{
	for (size_t i = 0; i < conf->n_settings; i++)
		if (!strcasecmp(conf->settings[i].key, script->key) &&
		    !strcmp(conf->settings[i].value, path))
			return true;
	return false;
}

char **tpu_scripts_chained(struct tpu_config *config, const struct tpu_slurm_script *script)
{
	return (char **)((char *)config +
			 tpu_settings_find(&tpu_cluster_settings, script->chain_key)->offset);
}

void tpu_scripts_adopt(const struct tpu_slurm_conf *conf, struct tpu_config *config)
{
	for (size_t i = 0; i < TPU_SLURM_SCRIPTS; i++) {
		const struct tpu_slurm_script *script = &tpu_slurm_scripts[i];
		const struct tpu_slurm_setting *dropped = tpu_scripts_find_dropped(conf, script);
		char **chained = tpu_scripts_chained(config, script);

		if (dropped && !*chained && *dropped->value == '/') {
			*chained = tpu_strdup(dropped->value);
		} else if (*chained && script->may_be_list &&
			   tpu_scripts_lists(conf, script, *chained)) {
			free(*chained);
			*chained = NULL;
		}
	}
}

void tpu_scripts_adopt_local(struct tpu_config *config)
{
	struct tpu_slurm_conf conf = { 0 };
	char *path = tpu_slurm_conf_find();
	struct tpu_error unread;

	if (!tpu_slurm_conf_read(path, &conf, &unread))
		tpu_scripts_adopt(&conf, config);
	tpu_slurm_conf_clear(&conf);
	free(path);
}
