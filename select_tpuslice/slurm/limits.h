/* Slurm checks its limits after it has chosen hosts, and then does not try fewer. */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

/*
 * Whether its partition and its accounting limits let the job have n_hosts like this one, in place
 * of any that it holds. Needs the job write lock, and no lock of the association manager.
 */
bool tpu_slurm_limits_allow(job_record_t *job, uint32_t n_hosts, const node_record_t *host);
