#include "lib/policy/recovery/step.h"

#include <stdio.h>
#include <sys/param.h>

#include "lib/policy/recovery/sizes.h"
#include "lib/policy/recovery/story.h"

#define FIRST_NOTICE_S 5
#define NOTICE_INTERVAL_S 30
#define MAX_PROLOG_RERUNS 5
/* Of a Spot host's 30 s, some have passed before we hear of them. */
#define SHORT_NOTICE_S 25
#define STEPS_GRACE_S 2
/* From Slurm's SIGTERM to our SIGKILL. */
#define SCRIPT_GRACE_S 2
#define SLOW_CLEANUP_S 10
/* The other ranks may be failing too, and have this long to say why. */
#define FAILED_STEP_GRACE_S 2
/* A task that was still being launched misses a kill. */
#define MAX_STEP_KILLS 5
#define MAX_STEP_RELEASES 5
#define KILLED_STATUS (128 + 9)
/* For the hosts to register with a new slurmctld, which then ends what it has forgotten. */
#define REGISTRATION_S 10
/*
 * An aborted step of several hosts can wait a minute for those of them that have gone. Until it
 * ends, slurmd kills whatever has the job's id, and that would be the next attempt.
 */
#define ABORT_S 80

#define FORMING_POLL_MS 1000
#define ENDING_POLL_MS 200
#define WAITING_POLL_MS 500
#define HELD_POLL_MS 5000
/* The script is stopped this long before anything that it waits for is warned. */
#define STOP_LEAD_MS 300
/* Head starts over the message that ends the job, which travels on its own. */
#define ABORT_LEAD_MS 300
#define MESSAGE_LEAD_MS 1000

/* One call of tpu_step. attempt and recovery are those of the next state. */
struct turn {
	const struct tpu_event *event;
	const struct tpu_facts *facts;
	time_t now;
	struct tpu_step *step;
	struct tpu_attempt *attempt;
	struct tpu_recovery *recovery;
};

#define SAY(turn, ...) snprintf((turn)->step->message, sizeof((turn)->step->message), __VA_ARGS__)

static void act(struct turn *turn, enum tpu_action action)
{
	turn->step->actions |= UINT64_C(1) << action;
}

static bool has_just_crashed(const struct turn *turn)
{
	time_t end = turn->attempt->end ? turn->attempt->end : turn->now;

	return end - turn->recovery->crashes.last_time < turn->facts->config->fault_grace_s;
}

static void set_cause(struct turn *turn, enum tpu_cause cause, const char *detail)
{
	struct tpu_crashes *crashes = &turn->recovery->crashes;

	turn->attempt->cause = cause;
	tpu_copy(turn->attempt->detail, sizeof(turn->attempt->detail), detail);
	/* The fabric shows a fault later than the tasks do, so those crashes were not the job's. */
	if (cause == TPU_CAUSE_HARDWARE && has_just_crashed(turn))
		*crashes = (struct tpu_crashes){ crashes->n_restarts - MIN(crashes->n_recent,
									   crashes->n_restarts),
						 .last_time = crashes->last_time };
}

/* Keeps only what outlasts an attempt. */
static void enter(struct turn *turn, enum tpu_phase phase)
{
	*turn->recovery = (struct tpu_recovery){
		.phase = phase,
		.n_in_a_row = turn->recovery->n_in_a_row,
		.crashes = turn->recovery->crashes,
		.used_s = turn->recovery->used_s,
		.own_priority = turn->recovery->own_priority,
		.own_priority_fixed = turn->recovery->own_priority_fixed,
	};
}

static void leave_recovery(struct turn *turn, enum tpu_phase phase)
{
	enter(turn, phase);
	act(turn, TPU_DO_DROP_CLAIM);
	act(turn, TPU_DO_PUT_BACK);
}

/* Each handler returns the time until the next TIMER. */

static int64_t begin(struct turn *turn)
{
	leave_recovery(turn, TPU_PHASE_FORMING);
	turn->recovery->due = turn->now + FIRST_NOTICE_S;
	return 0;
}

static int64_t confirm(struct turn *turn)
{
	enter(turn, TPU_PHASE_RUNNING);
	if (!turn->attempt->ready)
		turn->attempt->ready = turn->now;
	if (turn->facts->lost_configuring)
		act(turn, TPU_DO_MARK_CONFIGURING);
	act(turn, TPU_DO_CLEAR_COMMENT);
	return TPU_NO_TIMER;
}

static void kill_failed_step(struct turn *turn)
{
	turn->attempt->failure.ended_step = true;
	turn->step->failed_step = turn->attempt->failure.step;
	act(turn, TPU_DO_KILL_FAILED_STEP);
}

/* A job that has been told to end may be saving, so its step is left alone. */
static int64_t note_failure(struct turn *turn)
{
	const struct tpu_patch *patch = turn->event->patch;
	const struct tpu_failure *known = &turn->attempt->failure;
	bool is_killing = turn->recovery->due;

	turn->step->accepted =
		!*known->host || (known->step != patch->failure.step &&
				  !(is_killing && patch->failure.status == KILLED_STATUS));
	if (is_killing && turn->facts->has_failed_step)
		kill_failed_step(turn);
	enter(turn, TPU_PHASE_RUNNING);
	turn->attempt->failure = patch->failure;
	if (!patch->ends_step || turn->facts->told_to_end)
		return TPU_NO_TIMER;
	turn->recovery->due = turn->now + FAILED_STEP_GRACE_S;
	return 0;
}

static int64_t poll_running(struct turn *turn)
{
	struct tpu_recovery *recovery = turn->recovery;

	if (turn->now < recovery->due)
		return ENDING_POLL_MS;
	if (!recovery->due || !turn->facts->has_failed_step ||
	    recovery->n_reruns++ == MAX_STEP_KILLS) {
		enter(turn, TPU_PHASE_RUNNING);
		return TPU_NO_TIMER;
	}
	kill_failed_step(turn);
	recovery->due = turn->now + FAILED_STEP_GRACE_S;
	return ENDING_POLL_MS;
}

static time_t deadline_for(const struct turn *turn, enum tpu_cause cause)
{
	const struct tpu_patch *patch = turn->event->patch;
	time_t allowed_s =
		tpu_cause_is(cause, TPU_WARNS) ? turn->facts->config->checkpoint_time_s : 0;

	if (patch && patch->due > turn->now)
		allowed_s = MIN(allowed_s, patch->due - turn->now);
	return turn->now +
	       (tpu_cause_is(cause, TPU_SHORT_NOTICE) ? MIN(allowed_s, SHORT_NOTICE_S) : allowed_s);
}

/* Unless it asked for the signal, the script must not run on as if its work were done. */
static int64_t start_warning(struct turn *turn)
{
	SAY(turn, "%s; the job is stopped in %ld s", turn->attempt->detail,
	    (long)(turn->recovery->due - turn->now));
	act(turn, TPU_DO_TELL);
	if (turn->facts->script_takes_warning) {
		turn->recovery->warning = TPU_WARNING_SCRIPT;
		act(turn, TPU_DO_WARN_SCRIPT);
	} else {
		turn->recovery->phase = TPU_PHASE_WARNING;
		turn->recovery->warning =
			turn->facts->has_steps ? TPU_WARNING_STEPS : TPU_WARNING_NONE;
		act(turn, TPU_DO_STOP_SCRIPT);
	}
	return STOP_LEAD_MS;
}

static int64_t start_ending(struct turn *turn, enum tpu_cause cause, const char *detail)
{
	set_cause(turn, cause, detail);
	enter(turn, TPU_PHASE_ENDING);
	turn->recovery->due = deadline_for(turn, cause);
	turn->recovery->dead_hosts = (char *)turn->event->dead_hosts;
	act(turn, TPU_DO_LOG);
	if (tpu_cause_is(cause, TPU_WARNS))
		return start_warning(turn);
	SAY(turn, "%s", detail);
	if (turn->facts->may_requeue)
		return 0;
	act(turn, TPU_DO_TELL);
	return MESSAGE_LEAD_MS;
}

static void count_crash(struct turn *turn, bool too_small)
{
	struct tpu_crashes *crashes = &turn->recovery->crashes;

	crashes->n_recent = (has_just_crashed(turn) ? crashes->n_recent : 0) + !too_small;
	crashes->n_restarts += !too_small;
	crashes->cannot_shrink |= too_small;
	crashes->last_time = turn->now;
}

/* A crash that leads to no restart is left to Slurm. A hang is ended in any case. */
static int64_t own_fault(struct turn *turn)
{
	const struct tpu_patch *patch = turn->event->patch;
	const struct tpu_facts *facts = turn->facts;
	bool hung = patch->cause == TPU_CAUSE_HANG;
	bool too_small =
		facts->on_fallback &&
		turn->now - patch->hung_s < turn->attempt->ready + facts->config->progress_time_s;
	bool is_allowed = turn->recovery->crashes.n_restarts < facts->restarts.max &&
			  (hung || tpu_status_is_crash(&facts->restarts, patch->status));
	bool restarts = facts->may_requeue && !facts->told_to_end && (too_small || is_allowed);
	char detail[sizeof(turn->attempt->detail)];

	turn->step->accepted = turn->attempt->ready && (restarts || hung);
	snprintf(detail, sizeof(detail), "%.180s%s", patch->detail,
		 restarts && too_small ? ", so soon on a smaller shape that it needs its full one"
				       : "");
	if (restarts)
		count_crash(turn, too_small);
	start_ending(turn, patch->cause, detail);
	turn->attempt->hung_s = MIN(patch->hung_s, turn->now - turn->attempt->ready);
	turn->recovery->is_final = !restarts;
	return 0;
}

static int64_t first_fault(struct turn *turn)
{
	const struct tpu_event *event = turn->event;

	if (event->patch)
		tpu_copy(turn->attempt->suspects, sizeof(turn->attempt->suspects),
			 event->patch->suspects);
	turn->attempt->was_forced = event->patch && event->patch->stage == TPU_MOVE_FORCED;
	if (event->patch && tpu_cause_is(event->cause, TPU_OWN_FAULT))
		return own_fault(turn);
	return start_ending(turn, event->cause, event->detail);
}

static int64_t late_fault(struct turn *turn)
{
	const struct tpu_event *event = turn->event;

	if (event->cause == TPU_CAUSE_HARDWARE && tpu_recovery_is_restarting(turn->recovery) &&
	    tpu_cause_is(turn->attempt->cause, TPU_OWN_FAULT)) {
		set_cause(turn, event->cause, event->detail);
		act(turn, TPU_DO_PUT_FIRST);
		act(turn, TPU_DO_SCHEDULE);
	} else {
		turn->step->accepted = tpu_attempt_refine(turn->attempt, event);
	}
	return TPU_NO_TIMER;
}

static int64_t further_fault(struct turn *turn)
{
	const struct tpu_event *event = turn->event;
	struct tpu_recovery *recovery = turn->recovery;
	bool has_time = recovery->due > turn->now;

	/* That is how a job may well answer being warned or killed. */
	turn->step->accepted = !tpu_cause_is(event->cause, TPU_OWN_FAULT);
	tpu_attempt_refine(turn->attempt, event);
	if (tpu_cause_is(turn->attempt->cause, TPU_OWN_FAULT) &&
	    event->cause == TPU_CAUSE_HARDWARE) {
		set_cause(turn, event->cause, event->detail);
		recovery->is_final = false;
	}
	if (!has_time && (!event->dead_hosts || recovery->dead_hosts))
		return TPU_NO_TIMER;
	/* The first fault stands, and a Spot host that goes as announced is no fault of its own. */
	if (tpu_cause_is(turn->attempt->cause, TPU_MOVES))
		set_cause(turn, event->cause, event->detail);
	recovery->due = MIN(recovery->due, deadline_for(turn, event->cause));
	if (event->dead_hosts) {
		recovery->dead_hosts = (char *)event->dead_hosts;
		/* Steps that wait for those hosts need another kind of kill. */
		if (recovery->phase == TPU_PHASE_KILLED)
			recovery->phase = TPU_PHASE_ENDING;
	}
	return recovery->phase == TPU_PHASE_WARNING ? TPU_NO_TIMER : 0;
}

static int64_t stop_waiting(struct turn *turn)
{
	turn->recovery->due = MIN(turn->recovery->due, turn->now);
	return 0;
}

static int64_t prepare_restart(struct turn *turn)
{
	enter(turn, TPU_PHASE_CLEANUP);
	turn->recovery->due = turn->now + SCRIPT_GRACE_S;
	turn->recovery->host_check_failed = turn->event->host_check_failed;
	if (!turn->facts->may_requeue)
		return 0;
	act(turn, TPU_DO_PUT_FIRST);
	/* A job that moves has had its new hosts claimed since before it was warned. */
	if (turn->facts->claim_until > turn->now)
		return 0;
	act(turn, TPU_DO_CLAIM_SURVIVORS);
	if (tpu_cause_is(turn->attempt->cause, TPU_OWN_FAULT) &&
	    !(turn->facts->on_fallback && turn->recovery->crashes.cannot_shrink))
		act(turn, TPU_DO_KEEP_SLICES);
	return 0;
}

/* After a restart of slurmctld, a job that is completing ends again. */
static int64_t end_again(struct turn *turn)
{
	/* Slurm would requeue the cancelled job if its prolog, which is still running, failed. */
	if (turn->event->slurms_cause == TPU_CAUSE_CANCELLED && turn->facts->prolog_running)
		act(turn, TPU_DO_FORBID_REQUEUE);
	return 0;
}

static int64_t end(struct turn *turn)
{
	enum tpu_cause slurms = turn->event->slurms_cause;
	bool for_good = slurms == TPU_CAUSE_CANCELLED || slurms == TPU_CAUSE_TIMEOUT ||
			turn->recovery->is_final || turn->facts->recurs;

	if (!turn->attempt->cause) {
		set_cause(turn, turn->event->cause, turn->event->detail);
		if (slurms == TPU_CAUSE_HARDWARE && turn->event->cause == slurms)
			act(turn, TPU_DO_KILL_STEPS);
	}
	turn->attempt->end = turn->now;
	act(turn, TPU_DO_CLEAR_COMMENT);
	if (tpu_cause_is(turn->attempt->cause, TPU_RESTARTS) && !for_good) {
		if (tpu_cause_is(turn->attempt->cause, TPU_SAME_LIMIT))
			turn->recovery->used_s += turn->facts->ran_s;
		/* srun and salloc end their jobs with what the warned tasks returned. */
		act(turn, TPU_DO_MARK_NODE_FAILURE);
		return prepare_restart(turn);
	}
	/* Slurm's kill of a cancelled job's prolog can hit the epilog that it starts next. */
	leave_recovery(turn, turn->facts->prolog_running && slurms != TPU_CAUSE_REQUEUED
				     ? TPU_PHASE_EPILOG_DUE
				     : TPU_PHASE_IDLE);
	return end_again(turn);
}

static int64_t post_mortem(struct turn *turn)
{
	turn->step->accepted = turn->facts->pending &&
			       tpu_cause_may_hide_fault(turn->attempt->cause) &&
			       !turn->facts->recurs;
	act(turn, TPU_DO_MAIL_RESTART);
	set_cause(turn, turn->event->cause, turn->event->detail);
	act(turn, TPU_DO_KILL_STEPS);
	return prepare_restart(turn);
}

/* The priority, the claim and the spares were for no more than met the fault. */
static int64_t enlarge(struct turn *turn)
{
	leave_recovery(turn, TPU_PHASE_IDLE);
	return TPU_NO_TIMER;
}

/* Slurm itself kills prologs when it shuts down and, from 24.11, when it is reconfigured. */
static int64_t rerun_prolog(struct turn *turn)
{
	if (turn->recovery->n_reruns++ == MAX_PROLOG_RERUNS)
		return start_ending(turn, TPU_CAUSE_FORMING,
				    "PrologSlurmctld keeps ending without forming the slices");
	SAY(turn, "its prolog ended without a report, and runs again");
	act(turn, TPU_DO_LOG);
	act(turn, TPU_DO_RUN_PROLOG);
	return FORMING_POLL_MS;
}

static bool prolog_may_be_running(const struct turn *turn)
{
	time_t allowed_s =
		(time_t)(turn->recovery->n_reruns + 1) * turn->facts->config->form_timeout_s;

	return turn->facts->prolog_running ||
	       (turn->facts->prolog_may_linger && turn->now <= turn->attempt->start + allowed_s);
}

static int64_t poll_forming(struct turn *turn)
{
	/* Slurm can turn back after BEGAN, and try again later. */
	if (!turn->facts->holds_hosts)
		return TPU_NO_TIMER;
	if (!prolog_may_be_running(turn))
		return turn->facts->prolog_reports ? rerun_prolog(turn) : confirm(turn);
	if (!turn->facts->is_batch && turn->now >= turn->recovery->due) {
		SAY(turn, "still forming %s on %s after %ld s",
		    tpu_attempt_size(turn->attempt).text, turn->attempt->cubes,
		    (long)(turn->now - turn->attempt->start));
		act(turn, TPU_DO_TELL);
		turn->recovery->due = turn->now + NOTICE_INTERVAL_S;
	}
	return FORMING_POLL_MS;
}

/*
 * The steps go first, while srun lives to collect their ends: without it they retry for seconds.
 * The script is stopped meanwhile, or it would run on as if its step had merely failed.
 */
static int64_t kill_tasks(struct turn *turn)
{
	turn->recovery->phase = TPU_PHASE_KILLED;
	turn->recovery->due = turn->now;
	act(turn, turn->facts->may_have_steps ? TPU_DO_STOP_SCRIPT : TPU_DO_KILL_SCRIPT);
	act(turn, TPU_DO_KILL_STEPS);
	return turn->recovery->dead_hosts ? ABORT_LEAD_MS : 0;
}

static int64_t poll_ending(struct turn *turn)
{
	const struct tpu_recovery *recovery = turn->recovery;

	if (!turn->facts->holds_hosts)
		return end(turn);
	if (turn->now < recovery->due && recovery->warning != TPU_WARNING_STEPS)
		return (recovery->due - turn->now) * 1000;
	if (turn->now < recovery->due && turn->facts->may_have_steps)
		return ENDING_POLL_MS;
	/* A prolog that failed after the requeue would requeue the next attempt. */
	return turn->facts->prolog_running ? ENDING_POLL_MS : kill_tasks(turn);
}

static int64_t send_warning(struct turn *turn)
{
	turn->recovery->phase = TPU_PHASE_ENDING;
	if (!turn->facts->holds_hosts || turn->now >= turn->recovery->due)
		return poll_ending(turn);
	if (turn->facts->may_have_steps)
		turn->recovery->warning = TPU_WARNING_STEPS;
	act(turn, turn->recovery->warning == TPU_WARNING_STEPS ? TPU_DO_WARN_STEPS
							       : TPU_DO_WARN_PROCESSES);
	return 0;
}

static int64_t poll_killed(struct turn *turn)
{
	if (!turn->facts->holds_hosts)
		return end(turn);
	if (turn->recovery->dead_hosts)
		act(turn, TPU_DO_SET_HOSTS_DOWN);
	else if (turn->facts->has_steps && turn->now < turn->recovery->due + STEPS_GRACE_S)
		return 0;
	act(turn, turn->recovery->is_final ? TPU_DO_FAIL : TPU_DO_END_ATTEMPT);
	return 0;
}

static int64_t cleanup_poll_ms(const struct turn *turn)
{
	return MIN(MAX(turn->now - turn->attempt->end, 0) * 10, 1000);
}

/*
 * slurmd refuses a launch in the second in which it was told to end the job. It is told as the
 * attempt ends, and again now and then while clean-up drags on.
 */
static bool launch_would_be_refused(const struct turn *turn)
{
	time_t cleaned_up = turn->facts->cleaned_up;

	return turn->now <= (cleaned_up - turn->attempt->end > SLOW_CLEANUP_S
				     ? cleaned_up
				     : turn->recovery->told);
}

static int64_t queue_again(struct turn *turn)
{
	struct tpu_verdict verdict =
		tpu_recovery_judge(turn->facts->config, turn->attempt, turn->recovery->n_in_a_row);

	if (launch_would_be_refused(turn) ||
	    (!verdict.hold && turn->now < turn->attempt->end + verdict.delay_s))
		return cleanup_poll_ms(turn);
	if (turn->recovery->host_check_failed)
		act(turn, TPU_DO_RELEASE);
	if (tpu_cause_is(turn->attempt->cause, TPU_SAME_LIMIT))
		act(turn, TPU_DO_CUT_LIMIT);
	enter(turn, TPU_PHASE_WAITING);
	turn->recovery->n_in_a_row = verdict.hold ? 0 : verdict.n_in_a_row;
	SAY(turn, "requeued: %s", tpu_attempt_why(turn->attempt));
	if (verdict.hold) {
		SAY(turn, "held after %u faults in a row, the last: %s", verdict.n_in_a_row,
		    tpu_attempt_why(turn->attempt));
		act(turn, TPU_DO_PUT_BACK);
		act(turn, TPU_DO_HOLD);
	}
	act(turn, TPU_DO_LIFT_DELAY);
	act(turn, TPU_DO_CHOOSE_SIZE);
	act(turn, TPU_DO_LOG);
	act(turn, TPU_DO_SCHEDULE);
	return WAITING_POLL_MS;
}

static int64_t poll_cleanup(struct turn *turn)
{
	const struct tpu_facts *facts = turn->facts;
	bool overdue = turn->recovery->due && turn->now >= turn->recovery->due;

	/* Slurm dates its message after ENDED, perhaps in the next second, but before this. */
	if (!turn->recovery->told)
		turn->recovery->told = turn->now;
	/* Slurm's own delay can be none: --requeue=expedite, requeue_delay. */
	if (facts->may_start_soon)
		act(turn, TPU_DO_DELAY);
	if (facts->missed_requeue && turn->recovery->due) {
		act(turn, TPU_DO_REQUEUE);
		/* If Slurm keeps refusing, the job is given up. */
		if (overdue)
			turn->recovery->due = 0;
		return 0;
	}
	if (facts->completing && overdue) {
		turn->recovery->due = 0;
		act(turn, TPU_DO_KILL_SCRIPT);
		/* A task that was still being launched has missed the first kill. */
		act(turn, TPU_DO_KILL_STEPS);
	}
	if (facts->completing && turn->recovery->n_reruns < MAX_STEP_RELEASES &&
	    turn->now >=
		    turn->attempt->end + (time_t)(turn->recovery->n_reruns + 1) * STEPS_GRACE_S) {
		turn->recovery->n_reruns++;
		act(turn, TPU_DO_RELEASE_STEPS);
	}
	if (!facts->pending && (!facts->completing || !turn->recovery->due)) {
		leave_recovery(turn, TPU_PHASE_IDLE);
		return 0;
	}
	return facts->completing ? cleanup_poll_ms(turn) : queue_again(turn);
}

static int64_t poll_waiting(struct turn *turn)
{
	if (!turn->facts->pending) {
		leave_recovery(turn, TPU_PHASE_IDLE);
		return 0;
	}
	if (turn->facts->claim_until &&
	    (turn->facts->claim_until <= turn->now || turn->facts->held)) {
		act(turn, TPU_DO_DROP_CLAIM);
		/* A restart that its owner caused is first for those hosts, and for no others. */
		if (tpu_cause_is(turn->attempt->cause, TPU_SAME_LIMIT) &&
		    !turn->attempt->was_forced)
			act(turn, TPU_DO_PUT_BACK);
		act(turn, TPU_DO_SCHEDULE);
	}
	act(turn, TPU_DO_CHOOSE_SIZE);
	return turn->facts->held ? HELD_POLL_MS : WAITING_POLL_MS;
}

static int64_t poll_idle(struct turn *turn)
{
	if (turn->facts->blamed && turn->attempt->cause == TPU_CAUSE_COMPLETED) {
		set_cause(turn, TPU_CAUSE_HARDWARE, TPU_SLICE_FAILED_DETAIL);
		act(turn, TPU_DO_MARK_NODE_FAILURE);
	}
	if (turn->facts->deforming)
		return cleanup_poll_ms(turn);
	/* Whoever requeues the job, it is sized anew. No hook tells of the requeue of a finished
	 * one. */
	if ((turn->facts->on_fallback || turn->facts->resized) && !turn->facts->holds_hosts) {
		bool is_queued = turn->facts->pending || turn->facts->completing;

		if (turn->facts->pending)
			act(turn, TPU_DO_CHOOSE_SIZE);
		if (!turn->recovery->told)
			act(turn, TPU_DO_SCHEDULE);
		turn->recovery->told = turn->attempt->end;
		if (is_queued || turn->attempt->cause != TPU_CAUSE_COMPLETED)
			return is_queued && !turn->facts->held ? WAITING_POLL_MS : HELD_POLL_MS;
	}
	/* Slurm thinks that these hosts have long been free, and would not look again. */
	act(turn, TPU_DO_SCHEDULE);
	return TPU_NO_TIMER;
}

static int64_t rerun_epilog(struct turn *turn)
{
	if (turn->facts->epilog_running)
		return poll_idle(turn);
	enter(turn, TPU_PHASE_IDLE);
	if (!turn->facts->pending)
		act(turn, TPU_DO_RUN_EPILOG);
	return 0;
}

static int64_t recall(struct turn *turn)
{
	struct tpu_attempt *attempt = turn->attempt;
	bool finished = turn->event->slurms_cause;
	bool may_have_wide_steps =
		attempt->ready && !(turn->facts->holds_hosts && turn->facts->knows_attempt) &&
		attempt->n_slices * tpu_shape_chips(attempt->shape) > TPU_HOST_CHIPS;

	if (!finished && !attempt->end && turn->facts->holds_hosts && turn->facts->knows_attempt) {
		struct tpu_attempt known = *attempt;

		/* Its script or its watchdog has been answered, and will not tell again. */
		if (tpu_cause_is(known.cause, TPU_OWN_FAULT)) {
			start_ending(turn, known.cause, known.detail);
			turn->recovery->is_final =
				!turn->facts->on_fallback &&
				turn->recovery->crashes.n_restarts >= turn->facts->restarts.max;
			count_crash(turn, turn->facts->on_fallback);
			return 0;
		}
		if (known.cause)
			return start_ending(turn, known.cause, known.detail);
		return known.ready ? confirm(turn) : 0;
	}
	if (finished && turn->event->slurms_cause != attempt->cause)
		set_cause(turn, turn->event->slurms_cause, "");
	else if (!attempt->cause)
		set_cause(turn, TPU_CAUSE_FORGOTTEN,
			  "slurmctld died before it had saved the attempt");
	if (!attempt->end)
		attempt->end = turn->now;
	enter(turn, TPU_PHASE_UNSAVED);
	/* Slurm has saved the job's end, but not the epilog's requeue. */
	turn->recovery->requeue_due = !turn->facts->pending && !turn->facts->holds_hosts;
	/* No due time marks a job that has finished. */
	turn->recovery->due =
		finished ? 0 : turn->now + (may_have_wide_steps ? ABORT_S : REGISTRATION_S);
	SAY(turn, "slurmctld had not saved attempt %u: %s", attempt->restart_count,
	    tpu_attempt_why(attempt));
	act(turn, TPU_DO_TAKE_COUNT);
	act(turn, TPU_DO_LOG);
	return 0;
}

static int64_t poll_unsaved(struct turn *turn)
{
	const struct tpu_facts *facts = turn->facts;
	bool may_rerun = facts->may_requeue || (facts->is_batch && !turn->attempt->ready);

	if (turn->recovery->requeue_due) {
		turn->recovery->requeue_due = false;
		act(turn, TPU_DO_REQUEUE);
		return 0;
	}
	if (turn->now < turn->recovery->due || facts->completing)
		return ENDING_POLL_MS;
	if (turn->recovery->due && facts->holds_hosts) {
		turn->attempt->end = 0;
		return kill_tasks(turn);
	}
	if (turn->recovery->due && facts->pending && may_rerun) {
		act(turn, TPU_DO_COUNT_RESTART);
		return prepare_restart(turn);
	}
	leave_recovery(turn, TPU_PHASE_IDLE);
	if (facts->holds_hosts || facts->pending)
		act(turn, TPU_DO_FINISH);
	return 0;
}

/* clang-format off */
static int64_t (*const handlers[TPU_PHASES][TPU_EVENT_KINDS])(struct turn *) = {
	/*                         BEGAN  FORMED   FAULT          SCRIPT_ENDED  ENDED      POST_MORTEM  ENLARGED RECALLED TASK_FAILED   TIMER */
	[TPU_PHASE_IDLE] =       { begin, NULL,    late_fault,    NULL,         end_again, post_mortem, NULL,    recall,  NULL,         poll_idle },
	[TPU_PHASE_FORMING] =    { begin, confirm, first_fault,   NULL,         end,       NULL,        NULL,    recall,  NULL,         poll_forming },
	[TPU_PHASE_RUNNING] =    { begin, confirm, first_fault,   NULL,         end,       NULL,        NULL,    recall,  note_failure, poll_running },
	[TPU_PHASE_WARNING] =    { begin, NULL,    further_fault, stop_waiting, end,       NULL,        NULL,    recall,  NULL,         send_warning },
	[TPU_PHASE_ENDING] =     { begin, NULL,    further_fault, stop_waiting, end,       NULL,        NULL,    recall,  NULL,         poll_ending },
	[TPU_PHASE_KILLED] =     { begin, NULL,    further_fault, stop_waiting, end,       NULL,        NULL,    recall,  NULL,         poll_killed },
	[TPU_PHASE_CLEANUP] =    { begin, NULL,    late_fault,    NULL,         end_again, NULL,        enlarge, recall,  NULL,         poll_cleanup },
	[TPU_PHASE_WAITING] =    { begin, NULL,    late_fault,    NULL,         end_again, NULL,        enlarge, recall,  NULL,         poll_waiting },
	[TPU_PHASE_EPILOG_DUE] = { begin, NULL,    late_fault,    NULL,         end_again, post_mortem, NULL,    recall,  NULL,         rerun_epilog },
	[TPU_PHASE_UNSAVED] =    { begin, NULL,    late_fault,    NULL,         end_again, NULL,        NULL,    recall,  NULL,         poll_unsaved },
};
/* clang-format on */

bool tpu_attempt_refine(struct tpu_attempt *attempt, const struct tpu_event *event)
{
	if (event->kind != TPU_EVENT_FAULT || event->cause != attempt->cause ||
	    !tpu_detail_is_vague(attempt->detail) || tpu_detail_is_vague(event->detail))
		return false;
	tpu_copy(attempt->detail, sizeof(attempt->detail), event->detail);
	return true;
}

struct tpu_step tpu_step(const struct tpu_state *state, const struct tpu_event *event,
			 const struct tpu_facts *facts, time_t now)
{
	int64_t (*handler)(struct turn *) = handlers[state->recovery.phase][event->kind];
	struct tpu_step refusal = { .next = *state, .timer_ms = TPU_NO_TIMER };
	struct tpu_step step = { .accepted = true, .next = *state };
	struct turn turn = { event, facts, now, &step, &step.next.attempt, &step.next.recovery };

	if (!handler)
		return refusal;
	step.timer_ms = handler(&turn);
	return step.accepted ? step : refusal;
}
