/*
 * In the slurmstepd of a batch script, as root. slurmctld interrupts a script with SIGSTOP; only
 * here can it be seen what that has stopped, and when the work below it is done.
 */
#pragma once

#include <slurm/spank.h>

void tpu_batch_script_expect(spank_t spank);
void tpu_batch_script_started(spank_t spank);

/* Returns at once unless the job was interrupted, and then when the attempt has ended. */
void tpu_batch_script_ended(void);
