/* The parts of a job record that tell what became of each attempt, and what happens next. */
#pragma once

#include "lib/model/record/fields.h"

#define TPU_MAX_ATTEMPTS 16

/* Why an attempt ended, or is about to. */
enum tpu_ending {
	TPU_ENDING_NONE,
	TPU_ENDING_COMPLETED,
	TPU_ENDING_FAILED,
	TPU_ENDING_CANCELLED,
	TPU_ENDING_TIMEOUT,
	TPU_ENDING_PREEMPTED,
	TPU_ENDING_REQUEUED, /* by a person or a script */
	/* tpuslice restarts a job after any of the rest. */
	TPU_ENDING_HARDWARE,
	TPU_ENDING_FORMING,
	/* The job is warned of these, and has time for a checkpoint. */
	TPU_ENDING_SPOT,
	TPU_ENDING_REGROW,
	TPU_ENDING_DEGRADED,
};

#define TPU_ENDING_KINDS (TPU_ENDING_DEGRADED + 1)

struct tpu_attempt {
	uint32_t restart_count;
	struct tpu_shape shape;
	uint32_t n_slices;
	char cubes[128]; /* ends in "..." if cut short */
	time_t start;    /* its hosts were allocated */
	time_t ready;    /* its slices were active; 0 if they never were */
	time_t end;
	enum tpu_ending ending;
	char detail[256]; /* "chip error on tpu0003" */
};

/* The latest attempts, oldest first. */
struct tpu_history {
	struct tpu_attempt *attempts;
	uint32_t count;
};

enum tpu_phase {
	TPU_PHASE_STEADY,  /* while slices form, the user is next told so at due */
	TPU_PHASE_DOOMED,  /* the attempt has a cause, and is ended at due */
	TPU_PHASE_ENDED,   /* Slurm cleans up; a script that is left at due is killed */
	TPU_PHASE_WAITING, /* it is first in the queue, on the best shape there is */
};

/* Whose checkpoint a doomed attempt waits for. */
enum tpu_warning {
	TPU_WARNING_NONE, /* that of the script's processes, if there was a warning */
	TPU_WARNING_STEPS,
	TPU_WARNING_SCRIPT, /* it asked for the signal with B:, and runs on */
};

struct tpu_recovery {
	enum tpu_phase phase;
	enum tpu_warning warning;
	time_t due;
	bool unsent;             /* the warning, while the script is being stopped */
	bool killed;             /* the doomed attempt's tasks */
	bool epilog_in_doubt;    /* it may have been killed along with the prolog */
	uint32_t n_reruns;       /* of this attempt's prolog */
	uint32_t n_in_a_row;     /* faults since the job last made progress */
	uint32_t own_priority;   /* to return to; 0 unless the job has been put first */
	bool own_priority_fixed; /* by an admin */
	char *dead_hosts;        /* a host list; NULL for none */
};

const char *tpu_ending_name(enum tpu_ending ending);
/* TPU_ENDING_NONE for an unknown name. */
enum tpu_ending tpu_ending_find(const char *name);

static inline bool tpu_ending_restarts(enum tpu_ending ending)
{
	return ending >= TPU_ENDING_HARDWARE;
}

static inline bool tpu_ending_warns(enum tpu_ending ending)
{
	return ending >= TPU_ENDING_SPOT;
}

/* The attempt that many before the latest, or NULL. */
struct tpu_attempt *tpu_history_back(const struct tpu_history *history, uint32_t n_back);

/* Adds an empty attempt, dropping the oldest if need be. */
struct tpu_attempt *tpu_history_add(struct tpu_history *history);

/* For lib/model/record/job.c; body is the record's. */
void tpu_history_read(struct tpu_reader *reader, const struct json_object *body,
		      struct tpu_history *history);
void tpu_history_write(struct json_object *body, const struct tpu_history *history);
void tpu_recovery_read(struct tpu_reader *reader, const struct json_object *body,
		       struct tpu_recovery *recovery);
void tpu_recovery_write(struct json_object *body, const struct tpu_recovery *recovery);
