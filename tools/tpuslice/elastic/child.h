/* The programs that a head runs. Most stay in its process group, by which Slurm may track them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/policy/taskenv/variables.h"

struct tpu_child {
	const char *name;
	const struct tpu_variables *variables; /* to set in it; may be NULL */
	pid_t pid;                             /* 0 unless it has yet to be reaped */
	/* It outlives Slurm's SIGTERM to the whole job, and is stopped with SIGHUP. */
	bool is_shielded;
	int exit_status; /* as a shell gives it */
};

/* Should this process die, the child gets orphan_signal. */
enum tpu_status tpu_child_start(struct tpu_child *child, char *const *argv, int orphan_signal,
				struct tpu_error *err);

bool tpu_child_runs(struct tpu_child *child);

/* SIGKILL unless it ends within grace_s. Returns when it has ended. */
void tpu_child_await(struct tpu_child *child, uint32_t grace_s);

/* SIGTERM, and SIGKILL after grace_s. Returns when it has ended. */
void tpu_child_stop(struct tpu_child *child, uint32_t grace_s);
