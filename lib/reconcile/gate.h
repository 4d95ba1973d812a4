/*
 * An elastic head's minimum waits in the queue as one job, the gate, so that Slurm starts it whole
 * or not at all. The gate forms nothing: its hosts go to the jobs of the slices.
 */
#pragma once

#include "lib/client/job.h"
#include "lib/reconcile/site.h"

bool tpu_job_is_gate(const struct tpu_job *job);

/* Hands the hosts over and cancels the gate, which gives TPU_NOT_FOUND. */
enum tpu_status tpu_gate_open(const struct tpu_site *site, const struct tpu_job *gate,
			      struct tpu_error *err);
