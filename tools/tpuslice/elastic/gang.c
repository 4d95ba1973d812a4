#include "tools/tpuslice/elastic/gang.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/client/update.h"
#include "tools/tpuslice/elastic/slices.h"

/* How long too few slices keep their hosts, and more for each: Slurm starts jobs in batches. */
#define PATIENCE_MS 10000
#define PATIENCE_PER_SLICE_MS 500
#define MAX_BACKOFF_DOUBLINGS 9

static uint32_t n_needed(const struct tpu_roster *roster)
{
	uint32_t n_finished = tpu_roster_count(roster, TPU_MEMBER_FINISHED);

	return roster->phase == TPU_ROSTER_STARTING && roster->limits.min_slices > n_finished
		       ? roster->limits.min_slices - n_finished
		       : 0;
}

static uint32_t n_holding(const struct tpu_roster *roster)
{
	return tpu_roster_count(roster, TPU_MEMBER_FORMING) +
	       tpu_roster_count(roster, TPU_MEMBER_RUNNING) +
	       tpu_roster_count(roster, TPU_MEMBER_LEAVING);
}

void tpu_gang_disband(struct tpu_roster *roster, struct tpu_slice_order *order, const char *reason,
		      int64_t due_ms)
{
	order->gate_id = 0;
	for (uint32_t id = 0; id < roster->limits.max_slices; id++) {
		if (tpu_member_has_job(&roster->members[id]))
			tpu_roster_dismiss(roster, id, reason, due_ms);
	}
}

/* Such as QOSMaxNodePerJobLimit. Each slice alone may be within it. */
static bool is_too_large(const struct tpu_job *gate)
{
	return strcmp(gate->reason, "PartitionNodeLimit") == 0 ||
	       (strstr(gate->reason, "PerJob") && !strstr(gate->reason, "Wall"));
}

static void follow_gate(struct tpu_gang *gang, struct tpu_roster *roster,
			struct tpu_slice_order *order, const struct tpu_job *gate)
{
	if (!gate || !tpu_tether_word(gate->comment, order->tether) || !n_needed(roster) ||
	    (gate->state != TPU_JOB_PENDING && !tpu_job_holds_hosts(gate))) {
		order->gate_id = 0;
		return;
	}
	if (gate->state == TPU_JOB_PENDING && is_too_large(gate)) {
		fprintf(stderr,
			"tpuslice: the minimum cannot wait as one job (%s), so each slice waits "
			"alone\n",
			gate->reason);
		gang->goes_without_gate = true;
		order->gate_id = 0;
		return;
	}
	for (uint32_t id = 0; id < roster->limits.max_slices; id++) {
		struct tpu_member *member = &roster->members[id];

		if (member->state != TPU_MEMBER_PENDING)
			continue;
		snprintf(member->reason, sizeof(member->reason), "waits for job %u: %.200s",
			 gate->id, *gate->system_comment ? gate->system_comment : gate->reason);
		tpu_make_printable(member->reason);
	}
}

void tpu_gang_look(struct tpu_gang *gang, struct tpu_roster *roster, struct tpu_slice_order *order,
		   const struct tpu_jobs *jobs)
{
	uint32_t holding = n_holding(roster);
	uint32_t needed = n_needed(roster);
	int64_t now_ms = tpu_now_ms();

	if (order->gate_id)
		follow_gate(gang, roster, order, tpu_jobs_find(jobs, order->gate_id));
	if (holding >= needed)
		holding = 0;
	if (holding > gang->n_holding)
		gang->holding_since_ms = now_ms;
	gang->n_holding = holding;
	if (!holding ||
	    now_ms - gang->holding_since_ms < PATIENCE_MS + (int64_t)needed * PATIENCE_PER_SLICE_MS)
		return;
	fprintf(stderr, "tpuslice: only %u of %u slices got hosts, so they give them back\n",
		holding, needed);
	tpu_gang_disband(roster, order, "too few slices got hosts",
			 now_ms + ((int64_t)1000 << gang->n_returns));
	gang->n_returns = MIN(gang->n_returns + 1, MAX_BACKOFF_DOUBLINGS);
	gang->n_holding = 0;
}

static bool all_are_due(const struct tpu_roster *roster)
{
	for (uint32_t id = 0; id < roster->limits.max_slices; id++) {
		if (roster->members[id].state == TPU_MEMBER_LOST &&
		    roster->members[id].due_ms > tpu_now_ms())
			return false;
	}
	return true;
}

enum tpu_status tpu_gang_submit(struct tpu_gang *gang, struct tpu_roster *roster,
				struct tpu_slice_order *order, struct tpu_error *err)
{
	uint32_t needed = n_needed(roster);
	enum tpu_status status;

	if (needed > 1 && !order->gate_id && !gang->goes_without_gate && !n_holding(roster) &&
	    !tpu_roster_count(roster, TPU_MEMBER_PENDING)) {
		if (!all_are_due(roster))
			return TPU_OK;
		if (tpu_submit_gate(order, needed, &order->gate_id, err))
			return err->code;
		gang->gate_is_held = true;
		fprintf(stderr, "tpuslice: job %u waits for the hosts of %u slices\n",
			order->gate_id, needed);
	}
	status = tpu_slices_replace(roster, order, err);
	if (!order->gate_id || !gang->gate_is_held ||
	    tpu_roster_count(roster, TPU_MEMBER_PENDING) < needed)
		return status;
	if (tpu_job_release(order->gate_id, err))
		return err->code;
	gang->gate_is_held = false;
	return status;
}
