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

/* Makes each dropped script the Chain setting that stands for it, unless that is given. */
void tpu_scripts_adopt(const struct tpu_slurm_conf *conf, struct tpu_config *config);

/* Likewise, from this machine's slurm.conf. One that cannot be read names no script. */
void tpu_scripts_adopt_local(struct tpu_config *config);
