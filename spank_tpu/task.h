/* What the plugin does in each task, as the user, just before Slurm starts the program. */
#pragma once

#include <slurm/spank.h>

/* Sets the environment and the binding. Ends the task if it could only hang or fail later. */
void tpu_task_prepare(spank_t spank);
