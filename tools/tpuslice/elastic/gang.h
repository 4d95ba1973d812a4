/* Starts a head's minimum together or not at all: see lib/reconcile/gate.h. */
#pragma once

#include "tools/tpuslice/elastic/submit.h"

/* Starts as { 0 }. */
struct tpu_gang {
	bool gate_is_held;
	bool goes_without_gate; /* a limit on one job's size keeps it from ever starting */
	uint32_t n_holding;     /* slices that hold hosts, while they are too few */
	int64_t holding_since_ms;
	uint32_t n_returns;
};

/* After tpu_slices_look. Follows the gate, and gives back the hosts of too few slices. */
void tpu_gang_look(struct tpu_gang *gang, struct tpu_roster *roster, struct tpu_slice_order *order,
		   const struct tpu_jobs *jobs);

/* Submits the slices that are due, behind a gate if the minimum has yet to start. */
enum tpu_status tpu_gang_submit(struct tpu_gang *gang, struct tpu_roster *roster,
				struct tpu_slice_order *order, struct tpu_error *err);

/* Forgets the gate and every slice's job, which the next look cancels. */
void tpu_gang_disband(struct tpu_roster *roster, struct tpu_slice_order *order, const char *reason,
		      int64_t due_ms);
