/* The configuration on a node, where one typo must neither skip a script nor drain every host. */
#pragma once

#include "lib/model/config/config.h"

/*
 * This host's tpuslice.conf. If that is bad, the one in force where StateSaveLocation can be read,
 * or else the copy that this host has kept. The error is that of tpuslice.conf itself.
 */
enum tpu_status tpu_node_config_load(const char *host, struct tpu_config **config,
				     struct tpu_error *err);

/* Writes that copy, into SlurmdSpoolDir. */
enum tpu_status tpu_node_config_keep(const char *host, const struct tpu_config *config,
				     struct tpu_error *err);

/* A file in SlurmdSpoolDir. The caller frees it; NULL if slurm.conf cannot be read. */
char *tpu_node_spool_path(const char *host, const char *name);
