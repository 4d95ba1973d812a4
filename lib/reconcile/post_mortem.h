/*
 * Whether hardware was to blame for a job that has failed, or that has completed after a step
 * failed. If so, the broken hosts are drained and the job is requeued.
 */
#pragma once

#include "lib/reconcile/fault.h"

/* A Spot VM that has only had its notice has failed no task. Returns how many faults are left. */
size_t tpu_post_mortem_drop_notices(struct tpu_job_fault *faults, size_t n_faults);

/* If a slice has failed: keeps jobs off its broken hosts, and describes them. Else no cause. */
struct tpu_patch tpu_post_mortem_examine(const struct tpu_site *site, const struct tpu_job *job,
					 const struct tpu_granted *granted, int64_t patience_ms);

/* Asks for the slices' states, which deforming destroys. Returns whether hardware was blamed. */
bool tpu_post_mortem_slices(const struct tpu_site *site, const struct tpu_job *job,
			    const struct tpu_granted *granted);

/*
 * Once the slices are gone: frees the hosts for other jobs, and reads their health until FaultGrace
 * is over. The fabric shows a fault later than the tasks do.
 */
void tpu_post_mortem_hosts(const struct tpu_site *site, const struct tpu_job *job,
			   const struct tpu_granted *granted);

/* For faults that the caller has found on its hosts. Does nothing if the job has moved on. */
void tpu_post_mortem_conclude(const struct tpu_site *site, const struct tpu_job *job,
			      const struct tpu_granted *granted, struct tpu_patch patch);
