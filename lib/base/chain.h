/* Runs the script of a site that one of ours has displaced, as Slurm would have. */
#pragma once

/*
 * The script inherits the environment and the process group, so Slurm's time limit ends it too.
 * Returns its exit status: 0 for a NULL path, 127 if it cannot be run, 128 + N after signal N.
 */
int tpu_chain_run(const char *path);
