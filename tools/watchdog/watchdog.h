/*
 * tpuslice-watchdog runs as the job's user, in each step on each host. It turns the host's output
 * into touches of the heartbeat. One of them leads: when its own host has been silent for the whole
 * time, it asks the others through a step. So slurmctld hears nothing while that host has work to
 * show. Whatever cannot be found out counts as work.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/text.h"

struct tpu_watch {
	const char *heartbeat;
	uint32_t job_id;
	uint32_t restart_count;
	uint32_t limit_s;
	pid_t task;
	int output;         /* the job's standard error in one that leads; else -1 */
	int heartbeat_file; /* held with a shared lock, which shows that the host is watched */
	int notices;        /* inotify's, of writes to the processes' output */
	int64_t next_inquiry_ms;
	int last_notice; /* the highest watch so far */
};

/* processes.c */

struct tpu_process {
	pid_t pid;
	bool is_marked; /* its environment names this heartbeat */
	char *environment;
	size_t environment_length;
};

/* Visits the user's other processes that are marked or in this process group, but for watchdogs.
 * Returns their number. */
size_t tpu_processes_visit(const char *heartbeat,
			   void (*visit)(const struct tpu_process *process, void *context),
			   void *context);

/* NULL if it has no such variable. */
const char *tpu_process_variable(const struct tpu_process *process, const char *name);

/* Runs a program to its end, or for that long, and appends what it prints. False unless it
 * succeeded. */
bool tpu_program_read(char *const *argv, char *const *environment, bool with_errors,
		      int64_t timeout_ms, struct tpu_text *output);

/* sentry.c */

/* Returns only if it cannot start. The process ends when none is left to watch. */
int tpu_sentry_run(struct tpu_watch *watch, void (*on_silence)(struct tpu_watch *watch));

/* Takes up the output since the last call. Returns for how long the host has been silent. */
int64_t tpu_sentry_look(struct tpu_watch *watch);

/* From the heartbeat's time; 0 if that is unknown. */
int64_t tpu_silence_ms(int heartbeat_file);

/* probe.c: a task of the step that asks. Each line of its answer stands alone. */

#define TPU_HOST_LINE "host "   /* then its name, and the milliseconds of its silence or -1 */
#define TPU_STACK_LINE "stack " /* then the host, the rank, and a line of py-spy's */

int tpu_probe_run(bool with_stacks);

/* inquiry.c */

/* Asks the other hosts, and has the attempt ended if all are silent. */
void tpu_inquire(struct tpu_watch *watch);

/* stacks.c */

/* The rank whose stack no other has, if there is just one such. */
struct tpu_odd_rank {
	char rank[16]; /* empty for none */
	char host[65];
};

/* Appends the stacks of the probes' answers to report, equal ones together and the rarest first. */
struct tpu_odd_rank tpu_stacks_group(const char *answers, struct tpu_text *report);
