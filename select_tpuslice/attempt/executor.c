#include "select_tpuslice/attempt/executor.h"

#include <signal.h>

#include "lib/model/record/notes.h"
#include "select_tpuslice/attempt/facts.h"
#include "select_tpuslice/attempt/journal.h"
#include "select_tpuslice/attempt/trial.h"
#include "select_tpuslice/slurm/endings.h"
#include "select_tpuslice/slurm/jobs.h"
#include "select_tpuslice/slurm/signals.h"
#include "select_tpuslice/state/allocations.h"
#include "select_tpuslice/state/job.h"
#include "select_tpuslice/timer.h"

/* Above what any priority plugin computes. */
#define FIRST_PRIORITY 0xffffff00

struct execution {
	job_record_t *job;
	job_record_t *leader;
	struct tpu_job_record *record;
	struct tpu_step step;
	bitstr_t *dead;
	time_t now;
};

static void put_first(job_record_t *job, struct tpu_recovery *recovery)
{
	if (!recovery->own_priority) {
		recovery->own_priority = job->priority;
		recovery->own_priority_fixed = job->direct_set_prio;
	}
	if (job->priority)
		tpu_slurm_set_priority(job, FIRST_PRIORITY, true);
}

static void put_back(job_record_t *job, struct tpu_recovery *recovery)
{
	if (recovery->own_priority && job->priority == FIRST_PRIORITY)
		tpu_slurm_set_priority(job, recovery->own_priority, recovery->own_priority_fixed);
	recovery->own_priority = 0;
	recovery->own_priority_fixed = false;
}

static uint16_t warning_signal(const struct execution *self, const job_record_t *job)
{
	uint16_t signal = self->record->request.signal;

	if (!signal)
		signal = job->warn_signal ? job->warn_signal : self->leader->warn_signal;
	return signal ? signal : SIGTERM;
}

static int warn_steps(void *component, void *self)
{
	job_record_t *job = component;

	tpu_slurm_warn_steps(job, warning_signal(self, job));
	return 0;
}

static int kill_steps(void *component, void *dead)
{
	tpu_slurm_kill_steps(component, dead);
	return 0;
}

static void apply(struct execution *self, enum tpu_action action)
{
	const struct tpu_attempt *attempt = &self->step.next.attempt;
	struct tpu_recovery *recovery = &self->record->recovery;
	job_record_t *leader = self->leader;
	job_record_t *job = self->job;
	char line[TPU_ERROR_MAX + sizeof(TPU_COMMENT_PREFIX)];

	snprintf(line, sizeof(line), TPU_COMMENT_PREFIX "%s", self->step.message);
	switch (action) {
	case TPU_DO_DROP_CLAIM:
		tpu_job_record_drop_claim(self->record);
		break;
	case TPU_DO_CLAIM_SURVIVORS:
		tpu_trial_claim_survivors(job, self->record, self->now);
		break;
	case TPU_DO_KEEP_SLICES:
		tpu_trial_keep_slices(job, self->record);
		break;
	case TPU_DO_CUT_LIMIT:
		recovery->used_s = tpu_slurm_cut_time_limit(job, recovery->used_s);
		break;
	case TPU_DO_PUT_FIRST:
		tpu_slurm_append_output(leader);
		tpu_slurm_forestall_hold(leader);
		tpu_slurm_forestall_hold(job);
		put_first(job, recovery);
		break;
	case TPU_DO_TAKE_COUNT:
		tpu_slurm_raise_restart_count(job, attempt->restart_count);
		tpu_slurm_set_begin_time(job, self->now + TPU_UNSAVED_DELAY_S);
		break;
	case TPU_DO_COUNT_RESTART:
		tpu_slurm_raise_restart_count(job, attempt->restart_count + 1);
		break;
	case TPU_DO_DELAY:
		tpu_slurm_set_begin_time(job, self->now + TPU_UNSAVED_DELAY_S);
		break;
	case TPU_DO_LIFT_DELAY:
		tpu_slurm_set_begin_time(job, self->now);
		break;
	case TPU_DO_RELEASE:
		/* A job that its user had held before has no priority to return to. */
		if (!job->priority && recovery->own_priority)
			tpu_slurm_release(job, FIRST_PRIORITY);
		break;
	case TPU_DO_PUT_BACK:
		put_back(job, recovery);
		break;
	case TPU_DO_HOLD:
		tpu_slurm_hold(job, line);
		tpu_job_comment(job, line);
		break;
	case TPU_DO_CHOOSE_SIZE:
		if (tpu_trial_choose_size(job, self->record, self->now))
			self->step.actions |= UINT64_C(1) << TPU_DO_SCHEDULE;
		break;
	case TPU_DO_MARK_CONFIGURING:
		tpu_slurm_mark_configuring(job);
		break;
	case TPU_DO_LOG:
		info("tpuslice: job %u: %s", job->job_id, self->step.message);
		break;
	case TPU_DO_TELL:
		tpu_slurm_tell(leader, line);
		break;
	case TPU_DO_MAIL_RESTART:
		tpu_slurm_mail_restart(leader);
		break;
	case TPU_DO_CLEAR_COMMENT:
		tpu_job_comment(job, NULL);
		break;
	case TPU_DO_MARK_NODE_FAILURE:
		tpu_slurm_recast_as_node_failure(job);
		tpu_slurm_recast_as_node_failure(leader);
		break;
	case TPU_DO_FORBID_REQUEUE:
		tpu_slurm_forbid_requeue(job);
		break;
	case TPU_DO_STOP_SCRIPT:
		tpu_slurm_signal_batch_host(leader, self->dead, TPU_SIGNAL_SHELL, SIGSTOP);
		break;
	case TPU_DO_WARN_SCRIPT:
		tpu_slurm_signal_batch_host(
			leader, self->dead, TPU_SIGNAL_SHELL,
			warning_signal(self, leader->warn_flags & KILL_JOB_BATCH ? leader : job));
		break;
	case TPU_DO_WARN_STEPS:
		tpu_job_for_each_component(job, warn_steps, self);
		break;
	case TPU_DO_WARN_PROCESSES:
		tpu_slurm_signal_batch_host(leader, self->dead, TPU_SIGNAL_GROUP,
					    warning_signal(self, job));
		break;
	case TPU_DO_KILL_SCRIPT:
		tpu_slurm_signal_batch_host(leader, self->dead, TPU_SIGNAL_SCRIPT, SIGKILL);
		break;
	case TPU_DO_KILL_STEPS:
		/* Slurm may be walking the components of a job that it is ending. */
		if (IS_JOB_RUNNING(job))
			tpu_job_for_each_component(job, kill_steps, self->dead);
		else
			kill_steps(job, self->dead);
		break;
	case TPU_DO_KILL_FAILED_STEP:
		tpu_slurm_kill_step(job, self->step.failed_step);
		break;
	case TPU_DO_RELEASE_STEPS:
		tpu_slurm_release_steps(job);
		break;
	case TPU_DO_SET_HOSTS_DOWN:
		tpu_slurm_set_nodes_down(job, self->dead, "tpuslice: missing VM");
		break;
	case TPU_DO_END_ATTEMPT:
		if (tpu_job_holds_hosts(job) &&
		    (!tpu_job_may_requeue(leader) || tpu_slurm_requeue(leader) != SLURM_SUCCESS))
			tpu_slurm_end_as_node_failure(leader);
		break;
	case TPU_DO_FAIL:
		tpu_slurm_end_as_hung(leader);
		break;
	case TPU_DO_REQUEUE:
		tpu_slurm_requeue(leader);
		break;
	case TPU_DO_FINISH:
		tpu_slurm_finish(leader, tpu_final_state_of_cause(attempt->cause));
		break;
	case TPU_DO_RUN_PROLOG:
		prolog_slurmctld(job);
		break;
	case TPU_DO_RUN_EPILOG:
		epilog_slurmctld(job);
		break;
	case TPU_DO_SCHEDULE:
		schedule(false);
		break;
	case TPU_ACTIONS:
		break;
	}
}

/* The caller frees the result. */
static bitstr_t *dead_nodes(const job_record_t *job, char *dead_hosts)
{
	bitstr_t *nodes = NULL;

	if (dead_hosts && job->node_bitmap)
		tpu_slurm_parse_nodes(dead_hosts, &nodes);
	if (!nodes)
		return bit_alloc(node_record_count);
	bit_and(nodes, job->node_bitmap);
	return nodes;
}

static void take_state(struct tpu_job_record *record, const struct tpu_state *state)
{
	char *dead_hosts =
		state->recovery.dead_hosts ? tpu_strdup(state->recovery.dead_hosts) : NULL;

	free(record->recovery.dead_hosts);
	*tpu_history_back(&record->history, 0) = state->attempt;
	record->recovery = state->recovery;
	record->recovery.dead_hosts = dead_hosts;
}

bool tpu_attempt_open(const job_record_t *job, struct tpu_job_record *record)
{
	return tpu_cluster() && job->details && tpu_job_record_present(job->admin_comment) &&
	       tpu_job_record_read(job->admin_comment, record, NULL) == TPU_OK;
}

void tpu_attempt_store(job_record_t *job, const struct tpu_job_record *record)
{
	if (!tpu_job_store(job, record))
		return;
	tpu_allocations_note(job);
	tpu_journal_add(job, record);
}

bool tpu_attempt_execute(job_record_t *job, struct tpu_job_record *record,
			 const struct tpu_event *event)
{
	struct execution self = { job, tpu_job_leader(job), record, .now = time(NULL) };
	struct tpu_state state = { *tpu_history_back(&record->history, 0), record->recovery };
	struct tpu_facts facts = tpu_facts_of(job, record, event->kind, self.now);

	self.step = tpu_step(&state, event, &facts, self.now);
	if (!self.step.accepted)
		return false;
	take_state(record, &self.step.next);
	self.dead = dead_nodes(job, record->recovery.dead_hosts);
	for (enum tpu_action action = 0; action < TPU_ACTIONS; action++) {
		/* Never later: an action that ends the job runs a step of its own. */
		if (action == TPU_FIRST_OUTWARD_ACTION)
			tpu_attempt_store(job, record);
		if (tpu_step_does(&self.step, action))
			apply(&self, action);
	}
	FREE_NULL_BITMAP(self.dead);
	if (self.step.timer_ms != TPU_NO_TIMER)
		tpu_timer_set(job->job_id, self.step.timer_ms);
	return true;
}

void tpu_attempt_hand_over(job_record_t *job, const struct tpu_claim *claim)
{
	const struct tpu_job_record *stored = job && IS_JOB_PENDING(job) ? tpu_job_peek(job) : NULL;
	struct tpu_job_record record;

	if (!stored || stored->history.count)
		return;
	record = *stored;
	record.claim = *claim;
	put_first(job, &record.recovery);
	if (tpu_job_store(job, &record))
		tpu_allocations_note(job);
}
