/*
 * A process that outlives the head, even after SIGKILL, to cancel its slices and remove its files.
 * It matters when the batch script goes on; once the job ends, the watcher cancels them anyway.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/model/record/tether.h"

struct tpu_guardian {
	pid_t pid;    /* 0 for none */
	int lifeline; /* a socket that only the head holds open */
};

/* files ends with NULL. The guardian inherits the caller's blocked signals. */
enum tpu_status tpu_guardian_start(struct tpu_guardian *guardian, struct tpu_tether tether,
				   const char *const *files, struct tpu_error *err);

/* Whether it has got that signal too, which was then sent to more than the head. */
bool tpu_guardian_got(const struct tpu_guardian *guardian, int signal);

/* Has it do its work now, and waits for that. */
void tpu_guardian_finish(struct tpu_guardian *guardian);
