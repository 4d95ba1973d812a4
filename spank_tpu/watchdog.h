/* In a task, as its user: the heartbeat's path, and the start of tpuslice-watchdog. */
#pragma once

#include <slurm/spank.h>

#include "lib/policy/taskenv/position.h"
#include "lib/policy/taskenv/variables.h"

/* One that leads asks the other hosts when its own is silent. An error is only worth a warning. */
enum tpu_status tpu_watchdog_prepare(spank_t spank, const struct tpu_job_record *record,
				     const struct tpu_task *task, bool leads,
				     struct tpu_variables *variables, struct tpu_error *err);

/* In slurmstepd, as root: removes what another user has put in the heartbeat's place. */
void tpu_watchdog_clear_way(spank_t spank);
