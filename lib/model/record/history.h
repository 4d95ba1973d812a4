/* The parts of a job record that tell what became of each attempt, and what happens next. */
#pragma once

#include "lib/model/record/cause.h"
#include "lib/model/record/fields.h"

#define TPU_MAX_ATTEMPTS 16

/* The first task to fail in a step. */
struct tpu_failure {
	char host[65]; /* empty for none */
	uint32_t step;
	uint32_t rank;
	uint8_t status;  /* as a shell gives it */
	bool ended_step; /* the other tasks were killed for it */
};

struct tpu_attempt {
	uint32_t restart_count;
	struct tpu_shape shape;
	uint32_t n_slices;
	char cubes[128]; /* ends in "..." if cut short */
	time_t start;    /* its hosts were allocated */
	time_t ready;    /* its slices were active; 0 if they never were */
	time_t end;
	enum tpu_cause cause;
	char detail[256];           /* "chip error on tpu0003" */
	char suspects[128];         /* a host list: those that a hang or a move points to */
	bool was_forced;            /* to move, though there was no room */
	uint32_t hung_s;            /* before that was noticed */
	struct tpu_failure failure; /* of the latest step that had one */
};

/* The latest attempts, oldest first. */
struct tpu_history {
	struct tpu_attempt *attempts;
	uint32_t count;
};

/* The states of lib/policy/recovery/step.c. */
enum tpu_phase {
	TPU_PHASE_IDLE,    /* no attempt is under way, and none is owed */
	TPU_PHASE_FORMING, /* the user is next told so at due */
	TPU_PHASE_RUNNING, /* its slices are active; a step with a failed task is killed at due */
	TPU_PHASE_WARNING, /* the script is being stopped; the warning follows */
	TPU_PHASE_ENDING,  /* the attempt has a cause, and its tasks are killed at due */
	TPU_PHASE_KILLED,  /* they were, at due; Slurm is told next */
	TPU_PHASE_CLEANUP, /* Slurm cleans up; a script that is left at due is killed */
	TPU_PHASE_WAITING, /* it is first in the queue, on the best shape there is */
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

/* What the job's own crashes and hangs have led to. */
struct tpu_crashes {
	uint32_t n_restarts; /* of those that --tpu-max-restarts allows */
	uint32_t n_recent;   /* of these, the ones that hardware may yet be blamed for */
	time_t last_time;
	bool cannot_shrink; /* it failed at once on a smaller shape */
};

struct tpu_recovery {
	enum tpu_phase phase;
	enum tpu_warning warning;
	time_t due;
	time_t told;            /* by when the hosts had been told to end the attempt */
	bool host_check_failed; /* so Slurm has held the job, which is not to blame */
	bool requeue_due;       /* one that slurmctld has forgotten */
	bool is_final;          /* it hung, and may not restart */
	uint32_t n_reruns; /* of this attempt's prolog, or of a kill that may have come too soon */
	struct tpu_crashes crashes;
	uint32_t used_s;         /* of its time limit, and not yet cut from that */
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

/* For the history and for patches. An absent member is no failure. */
void tpu_failure_read(struct tpu_reader *reader, const struct json_object *parent,
		      struct tpu_failure *failure);
void tpu_failure_write(struct json_object *parent, const struct tpu_failure *failure);
