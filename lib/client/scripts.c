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
		const struct tpu_pair *pair = &conf->settings[i];

		if (strcasecmp(pair->key, script->key) != 0)
			continue;
		if (strcmp(basename(pair->value.data), script->name) == 0)
			return pair->value.data;
		if (!script->may_be_list)
			break;
	}
	return NULL;
}

/* A site's script may have the same name. Another installation's is in a directory like ours. */
static bool is_ours(const char *path, const char *ours)
{
	return strcmp(path, ours) == 0 ||
	       (strstr(path, "/libexec/tpuslice/") && strcmp(basename(path), basename(ours)) == 0);
}

static const char *find_dropped(const struct tpu_slurm_conf *conf,
				const struct tpu_slurm_script *script)
{
	const char *ours = script->may_be_list ? NULL : tpu_scripts_find_ours(conf, script);

	for (size_t i = conf->n_settings; ours && i--;) {
		const struct tpu_pair *pair = &conf->settings[i];

		if (!strcasecmp(pair->key, script->key) && !is_ours(pair->value.data, ours))
			return *pair->value.data == '/' ? pair->value.data : NULL;
	}
	return NULL;
}

void tpu_scripts_adopt(const struct tpu_slurm_conf *conf, struct tpu_config *config)
{
	for (size_t i = 0; i < TPU_SLURM_SCRIPTS; i++) {
		const struct tpu_slurm_script *script = &tpu_slurm_scripts[i];
		size_t offset = tpu_settings_find(&tpu_cluster_settings, script->chain_key)->offset;
		char **chained = (char **)((char *)config + offset);
		const char *dropped = find_dropped(conf, script);

		if (dropped && !*chained)
			*chained = tpu_strdup(dropped);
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
