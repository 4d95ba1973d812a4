/* What to do with a host, given what the fabric and Slurm say of it. */
#pragma once

#include "lib/client/node.h"
#include "lib/reconcile/outage.h"
#include "tools/tpuslice/watch/past_faults.h"

/* Recovery gets this long to abort a job's tasks before it sets their dead host down. */
#define TPU_DOWN_GRACE_S 5

/* A host as a survey has just found it. */
struct tpu_finding {
	enum tpu_host_state state;
	time_t maintenance_time; /* 0 if none is announced, or with no time */
	time_t missing_s;        /* for how long its VM has been seen missing */
	bool spot;
	bool is_forming; /* a job's prolog is at work on it */
};

struct tpu_host_decision {
	bool drain;
	bool set_down; /* its VM is gone, so Slurm must stop waiting for it */
	bool call;     /* it is due to return, once its slurmd has answered */
	bool resume;
	struct tpu_reason reason; /* of a drain */
};

/* Brings the past faults up to date as well. After a resume has succeeded the caller releases them.
 */
struct tpu_host_decision tpu_host_decide(const struct tpu_config *config,
					 struct tpu_finding finding, const struct tpu_node *node,
					 time_t now, struct tpu_past_faults *past_faults);
