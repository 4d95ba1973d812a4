/* Works out why an attempt ends, from the state that Slurm has given the job by then. */
#include "select_tpuslice/attempt/recovery.h"
#include "select_tpuslice/attempt/restart.h"
#include "select_tpuslice/attempt/stop.h"
#include "select_tpuslice/attempt/timer.h"

#include "lib/client/node.h"

#define HOST_CHECK_REASON TPU_DRAIN_PREFIX " host check"

/* A requeue shows as pending, or as a node failure that is not completing. */
static enum tpu_ending ending_of_state(const job_record_t *job)
{
	switch (job->job_state & JOB_STATE_BASE) {
	case JOB_PENDING:
		if (!(job->job_state & JOB_REQUEUE))
			return TPU_ENDING_HARDWARE;
		return job->preempt_time ? TPU_ENDING_PREEMPTED : TPU_ENDING_REQUEUED;
	case JOB_NODE_FAIL:
		return TPU_ENDING_HARDWARE;
	case JOB_COMPLETE:
		return TPU_ENDING_COMPLETED;
	case JOB_CANCELLED:
		return TPU_ENDING_CANCELLED;
	case JOB_PREEMPTED:
		return TPU_ENDING_PREEMPTED;
	case JOB_TIMEOUT:
	case JOB_DEADLINE:
		return TPU_ENDING_TIMEOUT;
	default:
		return TPU_ENDING_FAILED;
	}
}

static bool blame_node(const struct tpu_case *self, bool only_checks)
{
	struct tpu_attempt *attempt = self->attempt;
	node_record_t *node;

	for (int i = 0; self->job->node_bitmap && (node = next_node(&i)); i++) {
		const char *reason = node->reason ? node->reason : "no reason given";

		if (!bit_test(self->job->node_bitmap, i))
			continue;
		if (tpu_starts_with(reason, HOST_CHECK_REASON) &&
		    node->reason_time >= attempt->start)
			snprintf(attempt->detail, sizeof(attempt->detail), "%s failed its%s",
				 node->name, reason + strlen(TPU_DRAIN_PREFIX));
		else if (!only_checks && IS_NODE_DOWN(node))
			snprintf(attempt->detail, sizeof(attempt->detail), "Slurm lost %s (%s)",
				 node->name, reason);
		else
			continue;
		tpu_make_printable(attempt->detail);
		return true;
	}
	return false;
}

static void explain(struct tpu_case *self, enum tpu_ending ending)
{
	struct tpu_attempt *attempt = self->attempt;
	job_record_t *job = self->job;
	/* Slurm acts on a failed prolog between counting down the one and the other. */
	bool prolog_failed =
		!attempt->ready && !job->prep_prolog_cnt && job->details->prolog_running;

	attempt->ending = ending;
	if (prolog_failed) {
		attempt->ending = TPU_ENDING_FORMING;
		tpu_copy(attempt->detail, sizeof(attempt->detail),
			 "the controller's prolog failed or crashed");
	} else if (ending == TPU_ENDING_HARDWARE) {
		if (!blame_node(self, false))
			tpu_copy(attempt->detail, sizeof(attempt->detail),
				 "Slurm reported a node failure");
		tpu_stop_kill_steps(self);
	} else if ((ending == TPU_ENDING_REQUEUED || ending == TPU_ENDING_FAILED) &&
		   blame_node(self, true)) {
		attempt->ending = TPU_ENDING_HARDWARE;
	}
}

void tpu_recovery_job_ends(job_record_t *job)
{
	enum tpu_ending ending = ending_of_state(job);
	struct tpu_case self;

	if (!tpu_case_open(&self, job))
		return;
	/* After a restart of slurmctld, a completing job comes here again. */
	if (!self.attempt->end) {
		tpu_stop_spare_dead_hosts(&self);
		if (!self.attempt->ending)
			explain(&self, ending);
		self.attempt->end = self.now;
		tpu_job_comment(job, NULL);
		if (tpu_ending_restarts(self.attempt->ending) && ending != TPU_ENDING_CANCELLED &&
		    ending != TPU_ENDING_TIMEOUT) {
			/* srun and salloc end their jobs with what the warned tasks returned. */
			tpu_slurm_recast_as_node_failure(job);
			tpu_slurm_recast_as_node_failure(tpu_job_leader(job));
			tpu_restart_prepare(&self);
		} else {
			tpu_restart_settle(job, &self.record);
		}
		self.record.recovery.epilog_in_doubt =
			job->details->prolog_running && ending != TPU_ENDING_REQUEUED;
		tpu_case_store(&self);
	}
	/* Slurm would requeue the cancelled job if its prolog, which is still running, failed. */
	if (ending == TPU_ENDING_CANCELLED && job->details->prolog_running)
		job->details->requeue = 0;
	tpu_timer_set(job->job_id, 0);
	tpu_case_close(&self);
}
