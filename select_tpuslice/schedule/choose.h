/* select_p_job_test: slices for TPU jobs, cons_tres for all others. */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

int tpu_choose_nodes(const struct tpu_job_test *test);
