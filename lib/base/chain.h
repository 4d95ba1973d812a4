/* Runs the script of a site that one of ours has displaced, as Slurm would have. */
#pragma once

#include <glob.h>

/* The files that a pattern names, or else the pattern itself; none for NULL. Release with globfree.
 */
glob_t tpu_chain_list(const char *pattern);

/*
 * Runs them in Slurm's order, which is reverse alphabetical, up to the first that fails. A script
 * inherits the environment and the process group, so Slurm's time limit ends it too. Returns the
 * last exit status: 0 for a NULL pattern, 127 if one cannot be run, 128 + N after signal N.
 */
int tpu_chain_run(const char *pattern);
