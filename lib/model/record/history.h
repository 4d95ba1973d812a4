/* The parts of a job record that tell what became of each attempt, and what happens next. */
#pragma once

#include "lib/model/record/cause.h"
#include "lib/model/record/fields.h"

#define TPU_MAX_ATTEMPTS 16

struct tpu_attempt {
	uint32_t restart_count;
	struct tpu_shape shape;
	uint32_t n_slices;
	char cubes[128]; /* ends in "..." if cut short */
	time_t start;    /* its hosts were allocated */
	time_t ready;    /* its slices were active; 0 if they never were */
	time_t end;
	enum tpu_cause cause;
	char detail[256]; /* "chip error on tpu0003" */
};

/* The latest attempts, oldest first. */
struct tpu_history {
	struct tpu_attempt *attempts;
	uint32_t count;
};

/* The states of lib/policy/recovery/step.c. */
enum tpu_phase {
	TPU_PHASE_IDLE,       /* no attempt is under way, and none is owed */
	TPU_PHASE_FORMING,    /* the user is next told so at due */
	TPU_PHASE_RUNNING,    /* its slices are active */
	TPU_PHASE_WARNING,    /* the script is being stopped; the warning follows */
	TPU_PHASE_ENDING,     /* the attempt has a cause, and its tasks are killed at due */
	TPU_PHASE_KILLED,     /* they were, at due; Slurm is told next */
	TPU_PHASE_CLEANUP,    /* Slurm cleans up; a script that is left at due is killed */
	TPU_PHASE_WAITING,    /* it is first in the queue, on the best shape there is */
	TPU_PHASE_EPILOG_DUE, /* its epilog may have been killed along with its prolog */
	TPU_PHASE_UNSAVED,    /* slurmctld died and forgot what became of it; put right at due */
	TPU_PHASES,
};

/* Whose checkpoint a warned attempt waits for. */
enum tpu_warning {
	TPU_WARNING_NONE, /* that of the script's processes, if there was a warning */
	TPU_WARNING_STEPS,
	TPU_WARNING_SCRIPT, /* it asked for the signal with B:, and runs on */
};

struct tpu_recovery {
	enum tpu_phase phase;
	enum tpu_warning warning;
	time_t due;
	time_t told;             /* by when the hosts had been told to end the attempt */
	bool host_check_failed;  /* so Slurm has held the job, which is not to blame */
	bool requeue_due;        /* one that slurmctld has forgotten */
	uint32_t n_reruns;       /* of this attempt's prolog */
	uint32_t n_in_a_row;     /* faults since the job last made progress */
	uint32_t own_priority;   /* to return to; 0 unless the job has been put first */
	bool own_priority_fixed; /* by an admin */
	char *dead_hosts;        /* a host list; NULL for none */
};

/* The attempt has a cause to end, and still holds its hosts. */
static inline bool tpu_recovery_is_ending(const struct tpu_recovery *recovery)
{
	return recovery->phase == TPU_PHASE_WARNING || recovery->phase == TPU_PHASE_ENDING ||
	       recovery->phase == TPU_PHASE_KILLED;
}

/* The job is owed another attempt. */
static inline bool tpu_recovery_is_restarting(const struct tpu_recovery *recovery)
{
	return recovery->phase == TPU_PHASE_CLEANUP || recovery->phase == TPU_PHASE_WAITING;
}

/* The attempt that many before the latest, or NULL. */
struct tpu_attempt *tpu_history_back(const struct tpu_history *history, uint32_t n_back);

/* The attempt with that restart count, or NULL. */
struct tpu_attempt *tpu_history_find(const struct tpu_history *history, uint32_t restart_count);

/* Adds an empty attempt, dropping the oldest if need be. */
struct tpu_attempt *tpu_history_add(struct tpu_history *history);

/* For lib/model/record/job.c; body is the record's. */
void tpu_history_read(struct tpu_reader *reader, const struct json_object *body,
		      struct tpu_history *history);
void tpu_history_write(struct json_object *body, const struct tpu_history *history);
void tpu_recovery_read(struct tpu_reader *reader, const struct json_object *body,
		       const struct tpu_attempt *latest, struct tpu_recovery *recovery);
void tpu_recovery_write(struct json_object *body, const struct tpu_recovery *recovery);
