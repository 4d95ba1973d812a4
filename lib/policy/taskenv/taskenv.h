/* The variables that tell libtpu and the frameworks where a task is; see docs/environment.md. */
#pragma once

#include "lib/policy/taskenv/position.h"
#include "lib/policy/taskenv/variables.h"

#define TPU_FIRST_PROCESS_PORT 8471
#define TPU_FIRST_MEGASCALE_PORT 8080
#define TPU_FIRST_SLICEBUILDER_PORT 8070
#define TPU_TORCH_MASTER_PORT "29500"
#define TPU_HOST_PORTS 8 /* of each kind: one for each task that a host can have */

/* The names that slurmctld sets for a batch script or salloc's shell, then NULL. */
extern const char *const tpu_job_variables[];

/*
 * Adds what the record's framework needs, and removes whatever of that kind a task could have
 * inherited. TPU_NEVER_FITS means that the step cannot run as it is laid out; the text says how
 * it would. The caller clears variables in any case.
 */
enum tpu_status tpu_taskenv_build(const struct tpu_job_record *record,
				  const struct tpu_position *position,
				  struct tpu_variables *variables, struct tpu_error *err);
