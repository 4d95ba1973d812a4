/* In srun and salloc: neither reports an interrupted attempt as finished work. */
#pragma once

#include <slurm/spank.h>

/* Before anything changes the environment. */
void tpu_command_begin(void);

/* srun is about to start a step in a job that has slices. */
void tpu_command_note_job(spank_t spank);

/* Returns unless the job was interrupted. */
void tpu_command_end(void);
