/*
 * Tells slurmctld of faults under jobs. slurmctld does the rest: it ends the attempt, requeues the
 * job and finds it a shape. Each call may be repeated, and logs what it did or could not do.
 */
#pragma once

#include "lib/reconcile/match.h"
#include "lib/reconcile/outage.h"

struct tpu_job_fault {
	uint32_t job_id;
	uint32_t restart_count;
	uint32_t host; /* TPU_NO_HOST if a slice has failed or is gone, with no host to blame */
	enum tpu_outage outage;
	char message[256]; /* the fabric's, or the admin's; may be empty */
};

/*
 * Ends the attempts, or for TPU_OUTAGE_PREEMPTING warns them; waits for nothing. The faults of one
 * job are adjacent. jobs may be old, and serves to skip what slurmctld knows already. Drain the
 * hosts first, so that no job restarts on them, but set none down while a TPU job runs on it:
 * slurmctld does that once it has aborted the other hosts' tasks. Returns the first error.
 */
enum tpu_status tpu_faults_report(const struct tpu_site *site, const struct tpu_jobs *jobs,
				  const struct tpu_job_fault *faults, size_t n_faults,
				  struct tpu_error *err);

/* Its detail is "chip error on tpu[0003-0004], missing VM on tpu0017". */
struct tpu_patch tpu_faults_describe(const struct tpu_inventory *inventory,
				     const struct tpu_job_fault *faults, size_t n_faults);

/* After forming failed with why: keeps jobs off the blamed hosts, and returns the cause. */
enum tpu_cause tpu_faults_blame_forming(const struct tpu_site *site, uint32_t job_id,
					uint32_t slice_hosts, const uint16_t *blamed,
					const struct tpu_error *why);

/* Likewise, and ends the attempt. */
void tpu_faults_report_forming(const struct tpu_site *site, const struct tpu_job *job,
			       const uint16_t *blamed, const struct tpu_error *why);
