/*
 * job_modify: changes a pending job's shape, and refuses updates that would part a job from its
 * slice. Slurm calls it before checking who owns the job, so whatever it writes it must authorise.
 */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

int tpu_job_modify(job_desc_msg_t *update, job_record_t *job, uint32_t uid, char **message);

/* Only sets the node counts of an update that gives the job a new shape. */
void tpu_update_size(job_desc_msg_t *update, const job_record_t *job);
