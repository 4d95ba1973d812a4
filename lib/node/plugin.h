/* Where Slurm would find a plugin. */
#pragma once

#include "lib/model/config/slurm_conf.h"

#define TPU_SPANK_PLUGIN "spank_tpu.so"

/* Looks for name in PluginDir as Slurm would, unless it is a path. The caller frees *path. */
enum tpu_status tpu_plugin_find(const struct tpu_slurm_conf *conf, const char *name, char **path,
				struct tpu_error *err);

/* Whether slurmstepd on this machine would load spank_tpu. TPU_NOT_FOUND if it surely would not. */
enum tpu_status tpu_spank_find(const struct tpu_slurm_conf *conf, char **path,
			       struct tpu_error *err);
