/* job_submit: checks the request as untrusted text, sizes the job and records the request. */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

int tpu_job_submit(job_desc_msg_t *job, char **message);

/* Only sets the counts of a TPU job. False if it asks for a slice that the partition has not. */
bool tpu_submission_size(job_desc_msg_t *submission, char *partition);
