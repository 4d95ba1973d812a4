/* Work that outlives the script which Slurm has started. */
#pragma once

#include <sys/types.h>

/*
 * As fork. When it returns, the child has a session of its own and /dev/null for its standard
 * streams, so Slurm neither waits for it nor kills it with the script.
 */
pid_t tpu_process_detach(void);
