/* Why an attempt ends, and what follows from that. A new cause is one new row of the table. */
#pragma once

#include <stdbool.h>

enum tpu_trait {
	TPU_RESTARTS = 1 << 0,     /* tpuslice restarts the job, ahead of all others */
	TPU_WARNS = 1 << 1,        /* the job first has CheckpointTime to save its work */
	TPU_SHORT_NOTICE = 1 << 2, /* but no longer than a Spot host's notice */
	TPU_COUNTS = 1 << 3,       /* toward MaxRecoveries */
	TPU_BACKS_OFF = 1 << 4,    /* the restart waits, twice as long each time in a row */
	TPU_MOVES = 1 << 5,        /* new hosts are claimed first; otherwise the survivors are */
	TPU_OWN_WISH = 1 << 6,     /* the job asked for it, and so gets no spare cubes */
	TPU_OWN_FAULT =
		1 << 7, /* it restarts only as its options say, and on the slices that it has */
	TPU_SAME_LIMIT =
		1 << 8, /* it has only the rest of its time limit, since its owner can cause this */
};

/* ROW(identifier, the name in records and metrics, traits) */
#define TPU_CAUSE_TABLE(ROW)                                                                       \
	ROW(NONE, "", 0)                                                                           \
	ROW(COMPLETED, "completed", 0)                                                             \
	ROW(FAILED, "failed", 0)                                                                   \
	ROW(CANCELLED, "cancelled", 0)                                                             \
	ROW(TIMEOUT, "timeout", 0)                                                                 \
	ROW(PREEMPTED, "preempted", 0)                                                             \
	ROW(REQUEUED, "requeued", 0)                                                               \
	ROW(HARDWARE, "hardware", TPU_RESTARTS | TPU_COUNTS)                                       \
	ROW(FORMING, "forming", TPU_RESTARTS | TPU_COUNTS | TPU_BACKS_OFF)                         \
	ROW(SPOT, "spot", TPU_RESTARTS | TPU_WARNS | TPU_SHORT_NOTICE)                             \
	ROW(REGROW, "regrow", TPU_RESTARTS | TPU_WARNS | TPU_MOVES | TPU_OWN_WISH)                 \
	ROW(DEGRADED, "degraded", TPU_RESTARTS | TPU_WARNS | TPU_MOVES)                            \
	ROW(OUTAGE, "outage", TPU_RESTARTS)                                                        \
	ROW(FORGOTTEN, "forgotten", TPU_RESTARTS)                                                  \
	ROW(CRASH, "crash", TPU_RESTARTS | TPU_OWN_FAULT | TPU_OWN_WISH | TPU_SAME_LIMIT)          \
	ROW(HANG, "hang", TPU_RESTARTS | TPU_OWN_FAULT | TPU_OWN_WISH | TPU_SAME_LIMIT)            \
	ROW(MOVE, "move", TPU_RESTARTS | TPU_WARNS | TPU_MOVES | TPU_OWN_WISH | TPU_SAME_LIMIT)    \
	ROW(MAINTENANCE, "maintenance", TPU_RESTARTS | TPU_WARNS | TPU_MOVES)

#define TPU_CAUSE_IDENTIFIER(identifier, name, traits) TPU_CAUSE_##identifier,
enum tpu_cause {
	TPU_CAUSE_TABLE(TPU_CAUSE_IDENTIFIER) TPU_CAUSES
};

const char *tpu_cause_name(enum tpu_cause cause);

/* TPU_CAUSE_NONE for an unknown name. */
enum tpu_cause tpu_cause_find(const char *name);

bool tpu_cause_is(enum tpu_cause cause, enum tpu_trait trait);

/* Whether a job that ended for good with this cause restarts if hardware turns out to be broken. */
static inline bool tpu_cause_may_hide_fault(enum tpu_cause cause)
{
	return cause == TPU_CAUSE_FAILED || cause == TPU_CAUSE_COMPLETED || cause == TPU_CAUSE_HANG;
}

/* Details that name no host. A report that does name one replaces them. */
#define TPU_SLICE_FAILED_DETAIL "a slice failed"
#define TPU_NODE_FAILED_DETAIL "Slurm reported a node failure"

bool tpu_detail_is_vague(const char *detail);
