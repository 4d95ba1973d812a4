/* Follows an attempt that tpuslice has warned or is ending, from the job's own side. */
#pragma once

#include "lib/client/job.h"

struct tpu_interruption {
	struct tpu_job job; /* the component that it struck */
	struct tpu_attempt attempt;
	struct tpu_failure failure; /* of the job itself; known even if it is not interrupted */
	int64_t pause_ms;
};

/* Whether a script with these variables belongs to a job that may have slices. */
static inline bool tpu_may_have_slices(const char *slice_name, const char *n_components)
{
	return slice_name || n_components;
}

/* False for a sound attempt, and if slurmctld does not say. The caller closes it after true. */
bool tpu_interruption_open(struct tpu_interruption *self, uint32_t job_id);
void tpu_interruption_close(struct tpu_interruption *self);

/* The script asked for the warning with B:, and its time is not yet up. */
bool tpu_interruption_spares_script(const struct tpu_interruption *self);

/* Pauses and asks again, less and less often. False once the attempt has ended. */
bool tpu_interruption_lasts(struct tpu_interruption *self);
