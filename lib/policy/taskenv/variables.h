/*
 * Changes to a process's environment, and the ledger by which they are taken back.
 *
 * Whatever a task starts inherits its variables, and so would a job that it submits. The ledger
 * lists each variable that was set with a hash of its value, so that Slurm's commands can drop
 * those and keep any that the user has changed since.
 */
#pragma once

#include "lib/base/text.h"

/* Launchers drop all that starts with SLURM_ before they submit. */
#define TPU_LEDGER_VARIABLE "TPUSLICE_SET"

/* Linux and Slurm both refuse a NAME=value of this size, terminator included. */
#define TPU_VARIABLE_MAX 131072

#define TPU_MAX_VARIABLES 72

struct tpu_variable {
	const char *name; /* static */
	char *value;      /* NULL removes the variable */
	bool is_default;  /* the user's own value wins */
};

/* Starts as { 0 }. After an error further changes do nothing, so a run of them needs one check. */
struct tpu_variables {
	struct tpu_variable items[TPU_MAX_VARIABLES];
	size_t count;
	struct tpu_error err;
};

/* Each replaces an earlier change to the same name. */
void tpu_variables_set(struct tpu_variables *variables, const char *name, const char *format, ...)
	TPU_PRINTF(3);
void tpu_variables_default(struct tpu_variables *variables, const char *name, const char *value);
void tpu_variables_remove(struct tpu_variables *variables, const char *name);
/* Empties value. */
void tpu_variables_take(struct tpu_variables *variables, const char *name, struct tpu_text *value);

void tpu_variables_clear(struct tpu_variables *variables);

void tpu_ledger_add(struct tpu_text *ledger, const char *name, const char *value);

/* Removes from this process's environment the ledger and all that is still as it says. */
void tpu_ledger_take_back(void);
