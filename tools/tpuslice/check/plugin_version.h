/* Examines a Slurm plugin as a file: loading one outside its daemon would fail. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/* The Slurm release that the plugin was built for, as a SLURM_VERSION_NUMBER. */
enum tpu_status tpu_plugin_version(const char *path, uint32_t *version, struct tpu_error *err);
