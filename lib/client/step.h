/* Job steps as slurmctld reports them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

/* The node on which the step's task 0 runs. The caller frees *host. */
enum tpu_status tpu_step_first_host(uint32_t job_id, uint32_t step_id, char **host,
				    struct tpu_error *err);

/* Whether a step of srun's has yet to report its end. False if slurmctld does not say. */
bool tpu_job_has_open_step(uint32_t job_id);

/* Whether slurmd on that host tells of the job's script. It may block for MessageTimeout. */
bool tpu_script_is_seen(uint32_t job_id, const char *host);
