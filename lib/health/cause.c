#include "lib/health/cause.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/slurm/node.h"

#define PREFIX TPU_DRAIN_PREFIX " "

/* Slurm stores these words, so a later release must still know them. */
static const char *const names[] = {
	[TPU_CAUSE_NONE] = "no fault",
	[TPU_CAUSE_CHIP] = "chip error",
	[TPU_CAUSE_HBM] = "HBM error",
	[TPU_CAUSE_LINK] = "link error",
	[TPU_CAUSE_UNHEALTHY] = "hardware fault",
	[TPU_CAUSE_MISSING] = "missing VM",
	[TPU_CAUSE_MAINTENANCE] = "maintenance",
	[TPU_CAUSE_PREEMPTING] = "Spot preemption",
	[TPU_CAUSE_FORMING] = "forming failed",
	[TPU_CAUSE_PROBATION] = "probation",
	[TPU_CAUSE_ADMIN] = "drained by an admin",
	[TPU_CAUSE_REPORTED] = "reported faulty",
	[TPU_CAUSE_OTHER] = "out of service",
};

enum tpu_cause tpu_cause_of_host(enum tpu_host_state state)
{
	switch (state) {
	case TPU_HOST_CHIP_ERROR:
		return TPU_CAUSE_CHIP;
	case TPU_HOST_HBM_ERROR:
		return TPU_CAUSE_HBM;
	case TPU_HOST_LINK_ERROR:
		return TPU_CAUSE_LINK;
	case TPU_HOST_UNHEALTHY:
		return TPU_CAUSE_UNHEALTHY;
	case TPU_HOST_MISSING:
		return TPU_CAUSE_MISSING;
	case TPU_HOST_MAINTENANCE:
		return TPU_CAUSE_MAINTENANCE;
	case TPU_HOST_PREEMPTING:
		return TPU_CAUSE_PREEMPTING;
	case TPU_HOST_UNKNOWN:
	case TPU_HOST_HEALTHY:
		break;
	}
	return TPU_CAUSE_NONE;
}

enum tpu_cause tpu_cause_of_reason(const char *reason)
{
	if (!*reason)
		return TPU_CAUSE_NONE;
	if (!tpu_starts_with(reason, PREFIX))
		return TPU_CAUSE_OTHER;
	reason += strlen(PREFIX);
	for (enum tpu_cause cause = TPU_CAUSE_CHIP; cause < TPU_CAUSE_OTHER; cause++) {
		const char *rest;

		if (!tpu_starts_with(reason, names[cause]))
			continue;
		rest = reason + strlen(names[cause]);
		/* Slurm appends " : Node unexpectedly rebooted" and the like. */
		if (!*rest || tpu_starts_with(rest, " (") || tpu_starts_with(rest, " : "))
			return cause;
	}
	return TPU_CAUSE_OTHER;
}

const char *tpu_cause_name(enum tpu_cause cause)
{
	return names[cause];
}

struct tpu_reason tpu_cause_reason(enum tpu_cause cause, const char *detail)
{
	struct tpu_reason reason;

	if (detail && *detail)
		snprintf(reason.text, sizeof(reason.text), PREFIX "%s (%.160s)", names[cause],
			 detail);
	else
		snprintf(reason.text, sizeof(reason.text), PREFIX "%s", names[cause]);
	tpu_make_printable(reason.text);
	return reason;
}

bool tpu_cause_is_watched(enum tpu_cause cause)
{
	return cause >= TPU_CAUSE_CHIP && cause <= TPU_CAUSE_PROBATION;
}
