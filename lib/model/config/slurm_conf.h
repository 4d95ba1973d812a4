/*
 * Slurm's files as they are on this machine's disk. They are read without libslurm, which ends the
 * process when an installation is broken, and that is just when they are needed.
 */
#pragma once

#include "lib/model/config/scanner.h"

struct tpu_slurm_conf {
	char *path;
	struct tpu_pair *settings; /* in order; those of nodes and partitions are left out */
	size_t n_settings;
};

/* $SLURM_CONF, else where the libslurm in use keeps it. The caller frees it. */
char *tpu_slurm_conf_find(void);

/* Where the libslurm in use is, ending in a slash. The caller frees it; NULL if unknown. */
char *tpu_slurm_library_directory(void);

/* Follows Include, and skips what it cannot parse. The caller always clears conf. */
enum tpu_status tpu_slurm_conf_read(const char *path, struct tpu_slurm_conf *conf,
				    struct tpu_error *err);
void tpu_slurm_conf_clear(struct tpu_slurm_conf *conf);

/* The last value given for key, which is the one that counts. */
const char *tpu_slurm_conf_get(const struct tpu_slurm_conf *conf, const char *key,
			       const char *fallback);

/*
 * The path or file name by which PlugStackConfig loads the SPANK plugin with that file name. The
 * caller frees it. TPU_NOT_FOUND only if every file was read, and none lists the plugin.
 */
enum tpu_status tpu_plugstack_find(const struct tpu_slurm_conf *conf, const char *name,
				   char **listed, struct tpu_error *err);
