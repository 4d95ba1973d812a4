/* The --tpu-* options and their environment twins. */
#pragma once

#include <slurm/spank.h>

#include "lib/model/request/request.h"

void tpu_options_register(spank_t spank);

/*
 * The request of the component that has just been parsed, which must not reach the next one.
 * twin_prefix is "SBATCH", "SALLOC" or "SRUN"; NULL leaves the twins out.
 */
enum tpu_status tpu_options_take(spank_t spank, const char *twin_prefix,
				 struct tpu_request *request, struct tpu_error *err);

void tpu_options_unset_twins(const char *twin_prefix);
