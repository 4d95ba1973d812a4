/*
 * Recovery as one pure function. select_tpuslice/attempt/ turns Slurm's hooks into events, gathers
 * the facts, and applies the actions. docs/architecture.md has the diagram.
 */
#pragma once

#include "lib/model/config/config.h"
#include "lib/model/record/history.h"
#include "lib/model/record/patch.h"

#define TPU_NO_TIMER (-1)
/* Longer than a job stays in TPU_PHASE_UNSAVED. */
#define TPU_UNSAVED_DELAY_S 120

/* The parts of a job's record that a step reads and changes. */
struct tpu_state {
	struct tpu_attempt attempt; /* the latest */
	struct tpu_recovery recovery;
};

enum tpu_event_kind {
	TPU_EVENT_BEGAN,        /* Slurm gave the job hosts; the attempt is a new one */
	TPU_EVENT_FORMED,       /* the prolog found its slices active */
	TPU_EVENT_FAULT,        /* there is a cause to end the attempt, or to move the job */
	TPU_EVENT_SCRIPT_ENDED, /* a warned job has nothing left to save */
	TPU_EVENT_ENDED,        /* Slurm has begun to take the hosts back */
	TPU_EVENT_POST_MORTEM,  /* the epilog blames hardware for a failure, and requeued the job */
	TPU_EVENT_ENLARGED,     /* the job's owner changed its request to a larger one */
	TPU_EVENT_RECALLED,     /* at start-up: the attempt, from the journal, is ahead of Slurm */
	TPU_EVENT_TASK_FAILED,
	TPU_EVENT_TIMER,
	TPU_EVENT_KINDS,
};

struct tpu_event {
	enum tpu_event_kind kind;
	enum tpu_cause cause;          /* FAULT, ENDED, POST_MORTEM */
	const char *detail;            /* with a cause */
	const char *dead_hosts;        /* FAULT: a host list, or NULL */
	const struct tpu_patch *patch; /* if the event came as one; else NULL */
	/* ENDED: what the job's state alone says. RECALLED: the same, if the job had finished. */
	enum tpu_cause slurms_cause;
	bool host_check_failed; /* ENDED */
};

/* What Slurm knows of the job. A heterogeneous job counts as a whole. */
struct tpu_facts {
	const struct tpu_config *config;
	bool holds_hosts; /* running or suspended */
	bool pending;
	bool completing;
	bool held;
	bool knows_attempt; /* its restart count is the attempt's */
	bool is_batch;
	bool may_requeue;
	bool recurs;         /* from scrontab: Slurm runs it again at its next time */
	bool may_start_soon; /* pending, and not delayed */
	bool told_to_end;    /* by its time limit or the signal before that, or by preemption */
	bool on_fallback;    /* the attempt has a smaller shape than was asked for */
	bool resized;        /* its target is not that of its request */
	struct tpu_restart_policy restarts;
	bool script_takes_warning; /* its signal has B: */
	bool has_failed_step;      /* that of the attempt's failure may still run */
	bool has_steps;
	bool may_have_steps; /* with stepmgr, slurmctld does not know */
	bool prolog_running;
	bool lost_configuring;  /* it was suspended while its prolog ran */
	bool prolog_reports;    /* it will send FORMED */
	bool prolog_may_linger; /* after Slurm has counted it as ended */
	bool epilog_running;
	bool deforming;      /* the epilog is running, and not overdue */
	bool blamed;         /* the epilog found its hardware broken, and cannot requeue it */
	bool missed_requeue; /* the script's end reached Slurm before our requeue */
	time_t ran_s;        /* since its slices were active, and not suspended */
	time_t claim_until;  /* 0 if no hosts are kept for it */
	time_t cleaned_up;   /* when the hosts last finished completing */
};

/* Applied in this order. The record is stored between the two groups. */
enum tpu_action {
	TPU_DO_DROP_CLAIM,
	TPU_DO_CLAIM_SURVIVORS,
	TPU_DO_KEEP_SLICES, /* formed, for the next attempt */
	TPU_DO_CUT_LIMIT,   /* by the time that the attempt ran */
	TPU_DO_PUT_FIRST,   /* in the queue, with its output appended to */
	TPU_DO_TAKE_COUNT,  /* the attempt's restart count becomes the job's, and the job is delayed
			     */
	TPU_DO_COUNT_RESTART,
	TPU_DO_DELAY,
	TPU_DO_LIFT_DELAY, /* that one, or Slurm's own after a requeue */
	TPU_DO_RELEASE,
	TPU_DO_PUT_BACK,
	TPU_DO_HOLD, /* with the message as its reason */
	TPU_DO_CHOOSE_SIZE,
	TPU_DO_MARK_CONFIGURING, /* or the end of its prolog would launch nothing */

	TPU_DO_LOG,
	TPU_DO_TELL,         /* the job's user */
	TPU_DO_MAIL_RESTART, /* to a user who has had Slurm's mail of its end */
	TPU_DO_CLEAR_COMMENT,
	TPU_DO_MARK_NODE_FAILURE,
	TPU_DO_FORBID_REQUEUE,
	TPU_DO_STOP_SCRIPT,
	TPU_DO_WARN_SCRIPT,
	TPU_DO_WARN_STEPS,
	TPU_DO_WARN_PROCESSES, /* of a script that has no step */
	TPU_DO_KILL_SCRIPT,
	TPU_DO_KILL_STEPS,
	TPU_DO_KILL_FAILED_STEP,
	TPU_DO_RELEASE_STEPS,  /* from waiting for hosts that will never report */
	TPU_DO_SET_HOSTS_DOWN, /* the dead ones */
	TPU_DO_END_ATTEMPT,    /* by a requeue, or else as a node failure */
	TPU_DO_FAIL,           /* a job that hung */
	TPU_DO_REQUEUE,        /* a job that has ended */
	TPU_DO_FINISH,         /* the job, in the state that the cause stands for */
	TPU_DO_RUN_PROLOG,
	TPU_DO_RUN_EPILOG,
	TPU_DO_SCHEDULE,
	TPU_ACTIONS,
};

#define TPU_FIRST_OUTWARD_ACTION TPU_DO_LOG

struct tpu_step {
	bool accepted; /* false: the event means nothing in that state, and nothing changes */
	struct tpu_state next; /* its dead_hosts is borrowed from the state or the event */
	uint64_t actions;      /* a bit for each */
	uint32_t failed_step;  /* the one to kill */
	char message[TPU_ERROR_MAX];
	int64_t timer_ms; /* until TIMER is wanted, or TPU_NO_TIMER */
};

struct tpu_step tpu_step(const struct tpu_state *state, const struct tpu_event *event,
			 const struct tpu_facts *facts, time_t now);

static inline bool tpu_step_does(const struct tpu_step *step, enum tpu_action action)
{
	return step->actions >> action & 1;
}

/* Puts a fault's detail in place of a vague one, in any attempt. Returns whether it did. */
bool tpu_attempt_refine(struct tpu_attempt *attempt, const struct tpu_event *event);
