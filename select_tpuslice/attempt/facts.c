#include "select_tpuslice/attempt/facts.h"

#include "lib/model/record/node.h"
#include "select_tpuslice/state/allocations.h"

#define HOST_CHECK_REASON TPU_DRAIN_PREFIX " host check"
#define SOON_S 10

bool tpu_job_may_requeue(const job_record_t *job)
{
	return job->batch_flag && job->details && job->details->requeue;
}

bool tpu_prolog_will_report(const job_record_t *job)
{
	return !(job->bit_flags & CRON_JOB) && prep_g_required(PREP_PROLOG_SLURMCTLD);
}

static int add_component(void *component, void *argument)
{
	const job_record_t *job = component;
	struct tpu_facts *facts = argument;

	facts->completing |= IS_JOB_COMPLETING(job) != 0;
	facts->may_have_steps |= tpu_job_has_steps(job) || !tpu_slurm_sees_steps(job);
	return 0;
}

static time_t ran_s(const job_record_t *job, const struct tpu_attempt *attempt, time_t now)
{
	return attempt->ready ? MAX(now - attempt->ready - job->tot_sus_time, 0) : 0;
}

bool tpu_job_is_told_to_end(job_record_t *job, const struct tpu_job_record *record, time_t now)
{
	time_t used_s =
		record->recovery.used_s + ran_s(job, tpu_history_back(&record->history, 0), now);

	return job->preempt_time ||
	       (tpu_job_leader(job)->warn_flags | job->warn_flags) & WARN_SENT ||
	       (job->time_limit < NO_VAL && used_s >= (time_t)job->time_limit * 60);
}

struct tpu_facts tpu_facts_of(job_record_t *job, const struct tpu_job_record *record,
			      enum tpu_event_kind event, time_t now)
{
	const struct tpu_attempt *attempt = tpu_history_back(&record->history, 0);
	const job_record_t *leader = tpu_job_leader(job);
	struct tpu_shapes asked = tpu_request_shapes(&record->request);
	struct tpu_facts facts = {
		.config = tpu_cluster()->config,
		.holds_hosts = tpu_job_holds_hosts(job),
		.pending = IS_JOB_PENDING(job),
		.held = !job->priority,
		.knows_attempt = job->restart_cnt == attempt->restart_count,
		.is_batch = job->batch_flag,
		.may_requeue = tpu_job_may_requeue(leader),
		.recurs = job->bit_flags & CRON_JOB,
		.may_start_soon = IS_JOB_PENDING(job) && job->details->begin_time < now + SOON_S,
		.told_to_end = tpu_job_is_told_to_end(job, record, now),
		.ran_s = ran_s(job, attempt, now),
		.on_fallback = !tpu_shapes_contain(&asked, attempt->shape),
		.resized =
			!tpu_target_equal(record->target, tpu_target_of_request(&record->request)),
		.restarts = record->request.restarts,
		.script_takes_warning =
			leader->batch_flag &&
			(record->request.signal
				 ? record->request.signals_script
				 : (leader->warn_flags | job->warn_flags) & KILL_JOB_BATCH),
		.has_failed_step =
			*attempt->failure.host && tpu_job_may_have_step(job, attempt->failure.step),
		.has_steps = tpu_job_has_steps(job),
		.prolog_running = job->details->prolog_running,
		.lost_configuring = job->details->prolog_running && !IS_JOB_CONFIGURING(job),
		.prolog_reports = tpu_prolog_will_report(job),
		.prolog_may_linger = tpu_slurm_has_several_prologs(),
		.epilog_running = job->epilog_running,
		.deforming = tpu_job_is_deforming(job, now),
		.blamed = job->derived_ec && job->epilog_running &&
			  tpu_job_epilog_word(job).blamed == job->end_time,
		.claim_until = record->claim.hosts ? record->claim.until : 0,
		.cleaned_up = job->details->submit_time,
	};

	facts.missed_requeue =
		IS_JOB_NODE_FAILED(job) && tpu_job_may_requeue(job) && facts.knows_attempt;
	/* Only the timer is sure that Slurm is not walking the components itself. */
	if (event == TPU_EVENT_TIMER)
		tpu_job_for_each_component(job, add_component, &facts);
	return facts;
}

/* A requeue shows as pending, or as a node failure that is not completing. */
enum tpu_cause tpu_cause_of_state(const job_record_t *job)
{
	switch (job->job_state & JOB_STATE_BASE) {
	case JOB_PENDING:
		if (job->preempt_time)
			return TPU_CAUSE_PREEMPTED;
		return job->job_state & JOB_REQUEUE ? TPU_CAUSE_REQUEUED : TPU_CAUSE_HARDWARE;
	case JOB_NODE_FAIL:
		return TPU_CAUSE_HARDWARE;
	case JOB_COMPLETE:
		return TPU_CAUSE_COMPLETED;
	case JOB_CANCELLED:
		return TPU_CAUSE_CANCELLED;
	case JOB_PREEMPTED:
		return TPU_CAUSE_PREEMPTED;
	case JOB_TIMEOUT:
	case JOB_DEADLINE:
		return TPU_CAUSE_TIMEOUT;
	default:
		return TPU_CAUSE_FAILED;
	}
}

uint32_t tpu_final_state_of_cause(enum tpu_cause cause)
{
	switch (cause) {
	case TPU_CAUSE_COMPLETED:
		return JOB_COMPLETE;
	case TPU_CAUSE_FAILED:
	case TPU_CAUSE_HANG:
		return JOB_FAILED;
	case TPU_CAUSE_CANCELLED:
	case TPU_CAUSE_PREEMPTED:
		return JOB_CANCELLED;
	case TPU_CAUSE_TIMEOUT:
		return JOB_TIMEOUT;
	default:
		return JOB_NODE_FAIL;
	}
}

/* The reason is the node prolog's own text, not Slurm's. */
static const node_record_t *node_that_failed_its_check(job_record_t *job, time_t since)
{
	node_record_t *node;

	for (int i = 0; (node = tpu_slurm_next_node(job->node_bitmap, &i)); i++)
		if (node->reason && tpu_starts_with(node->reason, HOST_CHECK_REASON) &&
		    node->reason_time >= since)
			break;
	return node;
}

static const node_record_t *node_that_is_down(job_record_t *job)
{
	node_record_t *node;

	for (int i = 0; (node = tpu_slurm_next_node(job->node_bitmap, &i)); i++)
		if (IS_NODE_DOWN(node))
			break;
	return node;
}

struct tpu_event tpu_ending_of(job_record_t *job, const struct tpu_attempt *attempt,
			       struct tpu_line *detail)
{
	const node_record_t *unfit = node_that_failed_its_check(job, attempt->start);
	const node_record_t *down = node_that_is_down(job);
	enum tpu_cause cause = tpu_cause_of_state(job);
	struct tpu_event event = { TPU_EVENT_ENDED, cause, detail->text, .slurms_cause = cause,
				   .host_check_failed = unfit };

	*detail = (struct tpu_line){ "" };
	/* Every other way to pending marks the requeue, or has counted it. */
	if (IS_JOB_PENDING(job) && !IS_JOB_REQUEUED(job) && job->het_job_id && !attempt->ready &&
	    job->restart_cnt == attempt->restart_count) {
		event.cause = event.slurms_cause = TPU_CAUSE_REQUEUED;
		event.detail = "another component could not start";
	} else if (!attempt->ready && !job->prep_prolog_cnt && job->details->prolog_running) {
		/* Slurm acts on a failed prolog between counting down the one and the other. */
		event.cause = TPU_CAUSE_FORMING;
		event.detail = "the controller's prolog failed or crashed";
	} else if (unfit && (cause == TPU_CAUSE_HARDWARE || cause == TPU_CAUSE_REQUEUED ||
			     cause == TPU_CAUSE_FAILED)) {
		event.cause = TPU_CAUSE_HARDWARE;
		snprintf(detail->text, sizeof(detail->text), "%s failed its%s", unfit->name,
			 unfit->reason + strlen(TPU_DRAIN_PREFIX));
	} else if (cause == TPU_CAUSE_FAILED && !attempt->ready && job->restart_cnt &&
		   job->details->prolog_running) {
		/* Slurm goes on sending a launch to a dead host, and ends the job if it is refused.
		 */
		event.cause = TPU_CAUSE_FORMING;
		event.detail = "a host refused the launch of an earlier attempt";
	} else if (cause == TPU_CAUSE_HARDWARE && down) {
		snprintf(detail->text, sizeof(detail->text), "Slurm lost %s (%s)", down->name,
			 down->reason ? down->reason : "no reason given");
	} else if (cause == TPU_CAUSE_HARDWARE) {
		event.detail = TPU_NODE_FAILED_DETAIL;
	}
	tpu_make_printable(detail->text);
	return event;
}
