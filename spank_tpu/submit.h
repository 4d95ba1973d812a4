/* What the plugin does in sbatch, salloc and srun before they ask for a job or a step. */
#pragma once

#include <slurm/spank.h>

/* Drops what the command has inherited from a job that it runs in. */
void tpu_submit_begin(void);

/* Checks one component's request and passes it on. Ends the command if it is bad. */
void tpu_submit_component(spank_t spank);
