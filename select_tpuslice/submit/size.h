/*
 * A site's submit plugins run before ours, which must have the last word on a job. So that their
 * limits see a slice's real size, its counts are filled in before them and taken back after them.
 */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

/* Refuses nothing. job is NULL for a submission, and else the job that is being updated. */
void tpu_size_show(job_desc_msg_t *description, const job_record_t *job);

/* Puts back what the user gave, except where the site's plugins have changed it. */
void tpu_size_take_back(job_desc_msg_t *description);
