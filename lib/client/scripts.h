/* The site's scripts in slurm.conf that Slurm drops, because a later line names one of ours. */
#pragma once

#include "lib/model/config/config.h"
#include "lib/model/config/slurm_conf.h"

struct tpu_slurm_script {
	const char *key;
	const char *name;
	const char *chain_key;
	bool on_controller;
	bool may_be_list; /* this Slurm runs the script of every such line */
};

#define TPU_SLURM_SCRIPTS 5

extern const struct tpu_slurm_script tpu_slurm_scripts[TPU_SLURM_SCRIPTS];

/* The path of our script, if Slurm will run it. */
const char *tpu_scripts_find_ours(const struct tpu_slurm_conf *conf,
				  const struct tpu_slurm_script *script);

/* Whether path is that script of ours, or the same one of another installation. */
bool tpu_scripts_is_ours(const char *path, const char *ours);

/* The setting of the site's that ours has displaced, or NULL. */
const struct tpu_slurm_setting *tpu_scripts_find_dropped(const struct tpu_slurm_conf *conf,
							 const struct tpu_slurm_script *script);

/* Whether any line gives that path for the script's key. */
bool tpu_scripts_lists(const struct tpu_slurm_conf *conf, const struct tpu_slurm_script *script,
		       const char *path);

/* The member that holds the script's Chain setting. */
char **tpu_scripts_chained(struct tpu_config *config, const struct tpu_slurm_script *script);

/*
 * Makes each dropped script the Chain setting that stands for it, unless that is given, and unsets
 * one that Slurm runs itself.
 */
void tpu_scripts_adopt(const struct tpu_slurm_conf *conf, struct tpu_config *config);

/* Likewise, from this machine's slurm.conf. One that cannot be read names no script. */
void tpu_scripts_adopt_local(struct tpu_config *config);
