/* Whether a draft can take a file's place with nothing of an admin's lost. */
#pragma once

#include "lib/model/config/config.h"

#define TPU_INVENTORY_HEADING                                                                      \
	"# Written by \"tpuslice discover\", which keeps names and settings changed here.\n"
#define TPU_NODES_HEADING "# Written by \"tpuslice discover\". Include it after NodeName=DEFAULT.\n"

/* drafted is the new text, made from config. TPU_CONFLICT names the first line that it lacks. */
enum tpu_status tpu_inventory_file_check(const char *path, const char *drafted,
					 const struct tpu_config *config, struct tpu_error *err);
enum tpu_status tpu_nodes_file_check(const char *path, const char *drafted,
				     const struct tpu_config *config, struct tpu_error *err);
