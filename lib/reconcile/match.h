/*
 * Makes the fabric match Slurm. Each call locks the owner tags, may be killed or repeated, and logs
 * what it changed. A foreign slice is never touched.
 */
#pragma once

#include "lib/client/job.h"
#include "lib/reconcile/granted.h"
#include "lib/reconcile/site.h"

/*
 * Forms the job's slices, first clearing what ended attempts left in their way, and waits out an
 * outage. TPU_NOT_FOUND if the attempt is over. blamed is as for tpu_fabric_form.
 */
enum tpu_status tpu_slices_form(const struct tpu_site *site, const struct tpu_job *job,
				const struct tpu_granted *granted, uint16_t *blamed,
				struct tpu_error *err);

/* Likewise for the slices that a running job is about to move to, but an outage is an error. */
enum tpu_status tpu_slices_form_ahead(const struct tpu_site *site, const struct tpu_job *job,
				      const struct tpu_granted *granted, uint16_t *blamed,
				      struct tpu_error *err);

/* Whether the slice is to stand ready for the job's next attempt. */
bool tpu_job_keeps_slice(const struct tpu_job *job, const char *tag);

/*
 * Deforms the slices of an attempt that has ended, or keeps them warm; *n_cold counts the former.
 * Waits for its prolog, if that is still at work.
 */
enum tpu_status tpu_slices_release(const struct tpu_site *site, const struct tpu_job *job,
				   const struct tpu_granted *granted, size_t *n_cold,
				   struct tpu_error *err);

/* Whether this cluster formed the slice, and none of the jobs, running or completing, has it. */
bool tpu_slice_is_orphan(const struct tpu_site *site, const struct tpu_jobs *jobs,
			 const struct tpu_slice *slice);

/*
 * Deforms a slice of this cluster if Slurm, asked anew, shows that no running job has it; else
 * TPU_CONFLICT. Waits until the deadline for its lock and for the fabric; work that is cut short
 * there is taken up by the next call.
 */
enum tpu_status tpu_slice_remove_orphan(const struct tpu_site *site, const struct tpu_slice *slice,
					int64_t deadline_ms, struct tpu_error *err);
