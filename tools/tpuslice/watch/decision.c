#include "tools/tpuslice/watch/decision.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/timestamp.h"

/* What slurmctld writes by itself. No person chose it, so a fault may take its place. */
static bool is_slurms_own(const char *reason)
{
	return strcmp(reason, "Not responding") == 0 ||
	       strcmp(reason, "Node unexpectedly rebooted") == 0;
}

static struct tpu_reason timed_reason(enum tpu_outage outage, const char *word, time_t when)
{
	char detail[64];

	snprintf(detail, sizeof(detail), "%s %s", word, tpu_timestamp_format(when).text);
	return tpu_outage_reason(outage, detail);
}

static enum tpu_outage find_fault(const struct tpu_config *config, struct tpu_finding finding,
				  time_t now)
{
	enum tpu_outage fault = tpu_outage_of_host(finding.state);

	if (fault == TPU_OUTAGE_MAINTENANCE &&
	    finding.maintenance_time - now > config->maintenance_lead_s)
		return TPU_OUTAGE_NONE;
	return fault;
}

/* What was announced or is in the nature of Spot says nothing against the hardware. */
static void note_fault(const struct tpu_config *config, enum tpu_outage fault, bool spot,
		       time_t now, struct tpu_past_faults *past_faults)
{
	bool excused = fault == TPU_OUTAGE_MAINTENANCE || fault == TPU_OUTAGE_PREEMPTING ||
		       fault == TPU_OUTAGE_PROBATION || fault == TPU_OUTAGE_BURN_IN ||
		       (fault == TPU_OUTAGE_MISSING && spot);
	bool is_new = !past_faults->out || past_faults->healthy_since;

	if (is_new && !excused)
		tpu_past_faults_add(past_faults, config, fault == TPU_OUTAGE_FORMING, now);
	past_faults->out = true;
	past_faults->healthy_since = 0;
}

static bool needs_setting_down(struct tpu_finding finding, const struct tpu_node *node,
			       bool is_news)
{
	if (node->allocated)
		return finding.missing_s >= TPU_DOWN_GRACE_S;
	/* An idle host is set down only once: a slurmd that lives on would undo it each time. */
	return is_news || node->completing;
}

static struct tpu_host_decision judge_broken(enum tpu_outage fault, struct tpu_finding finding,
					     const struct tpu_node *node)
{
	enum tpu_outage shown = tpu_outage_of_node(node);
	bool lost_by_slurm = !node->drained && is_slurms_own(node->reason);
	struct tpu_host_decision decision = {
		.drain =
			(shown != fault || !node->drained) &&
			(shown == TPU_OUTAGE_NONE || tpu_outage_is_watched(shown) || lost_by_slurm),
	};

	if (fault == TPU_OUTAGE_MISSING && !node->down)
		decision.set_down = needs_setting_down(finding, node, decision.drain);
	if (fault == TPU_OUTAGE_MAINTENANCE && finding.maintenance_time)
		decision.reason = timed_reason(fault, "from", finding.maintenance_time);
	else
		decision.reason = tpu_outage_reason(
			fault, fault == TPU_OUTAGE_REPLACED ? "run tpuslice discover" : NULL);
	return decision;
}

/*
 * Unless ReturnToService is 2, a host that boots or stays silent after its resume is down for good.
 * Slurm does not ping a host that is down, so there silence shows only after a call.
 */
static struct tpu_host_decision bring_back(const struct tpu_node *node)
{
	if (node->powered_down)
		return (struct tpu_host_decision){ .resume = true };
	if (node->down && node->drained && node->slurmd_start_time <= node->reason_time)
		return (struct tpu_host_decision){ .call = true };
	return (struct tpu_host_decision){ .resume = !node->not_responding };
}

static struct tpu_host_decision judge_mended(const struct tpu_config *config,
					     const struct tpu_node *node, time_t now,
					     struct tpu_past_faults *past_faults)
{
	enum tpu_outage shown = tpu_outage_of_node(node);
	time_t until;

	if (!past_faults->healthy_since || past_faults->healthy_since > now)
		past_faults->healthy_since = now;
	until = past_faults->healthy_since + past_faults->probation_s;
	if (config->burn_in_program && (now >= until || shown == TPU_OUTAGE_BURN_IN))
		return (struct tpu_host_decision){ .drain = shown != TPU_OUTAGE_BURN_IN,
						   .reason = tpu_outage_reason(
							   TPU_OUTAGE_BURN_IN,
							   "at its next health check") };
	if (now >= until)
		return bring_back(node);
	return (struct tpu_host_decision){
		.drain = shown != TPU_OUTAGE_PROBATION,
		.reason = timed_reason(TPU_OUTAGE_PROBATION, "until", until),
	};
}

struct tpu_host_decision tpu_host_decide(const struct tpu_config *config,
					 struct tpu_finding finding, const struct tpu_node *node,
					 time_t now, struct tpu_past_faults *past_faults)
{
	enum tpu_outage fault = find_fault(config, finding, now);
	enum tpu_outage shown = tpu_outage_of_node(node);

	/* Slurm has stopped its VM, and starts none that is drained. */
	if (node->powered_down && fault == TPU_OUTAGE_MISSING)
		fault = TPU_OUTAGE_NONE;
	if (finding.state == TPU_HOST_UNKNOWN || (node->dormant && fault != TPU_OUTAGE_NONE))
		return (struct tpu_host_decision){ 0 };
	if (fault != TPU_OUTAGE_NONE) {
		note_fault(config, fault, finding.spot, now, past_faults);
		return judge_broken(fault, finding, node);
	}
	if (!tpu_outage_is_watched(shown)) {
		tpu_past_faults_release(past_faults);
		return (struct tpu_host_decision){ 0 };
	}
	/*
	 * A prolog or an epilog drained it for something that no survey saw. An older drain is back
	 * because slurmctld was killed before it had saved the resume.
	 */
	if (!past_faults->out && node->reason_time >= past_faults->resume_time)
		note_fault(config, shown, finding.spot, now, past_faults);
	if (node->invalid || node->rebooting || (node->dormant && !node->powered_down))
		return (struct tpu_host_decision){ 0 };
	/* That form may yet fail of the same fault, and would drain the host as for a new one. */
	if (finding.is_forming && !node->down)
		return (struct tpu_host_decision){ 0 };
	return judge_mended(config, node, now, past_faults);
}
