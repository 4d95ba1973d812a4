/* select_p_job_begin: records the grant. A job whose hosts are no legal slices does not start. */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

int tpu_job_begin(job_record_t *job);
