#include "lib/reconcile/outage.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/client/node.h"

#define PREFIX TPU_DRAIN_PREFIX " "
#define BENEATH " : was "

/* Slurm stores these words, so a later release must still know them. */
static const char *const names[] = {
	[TPU_OUTAGE_NONE] = "no fault",
	[TPU_OUTAGE_CHIP] = "chip error",
	[TPU_OUTAGE_HBM] = "HBM error",
	[TPU_OUTAGE_LINK] = "link error",
	[TPU_OUTAGE_UNHEALTHY] = "hardware fault",
	[TPU_OUTAGE_MISSING] = "missing VM",
	[TPU_OUTAGE_REPLACED] = "replaced VM",
	[TPU_OUTAGE_MAINTENANCE] = "maintenance",
	[TPU_OUTAGE_PREEMPTING] = "Spot preemption",
	[TPU_OUTAGE_FORMING] = "forming failed",
	[TPU_OUTAGE_PROBATION] = "probation",
	[TPU_OUTAGE_ADMIN] = "drained by an admin",
	[TPU_OUTAGE_EMPTIED] = "emptied by an admin",
	[TPU_OUTAGE_BURN_IN] = "burn-in",
	[TPU_OUTAGE_BURN_IN_FAILED] = "burn-in failed",
	[TPU_OUTAGE_REPORTED] = "reported faulty",
	[TPU_OUTAGE_OTHER] = "out of service",
};

enum tpu_outage tpu_outage_of_host(enum tpu_host_state state)
{
	switch (state) {
	case TPU_HOST_CHIP_ERROR:
		return TPU_OUTAGE_CHIP;
	case TPU_HOST_HBM_ERROR:
		return TPU_OUTAGE_HBM;
	case TPU_HOST_LINK_ERROR:
		return TPU_OUTAGE_LINK;
	case TPU_HOST_UNHEALTHY:
		return TPU_OUTAGE_UNHEALTHY;
	case TPU_HOST_REPLACED:
		return TPU_OUTAGE_REPLACED;
	case TPU_HOST_MISSING:
	case TPU_HOST_NOT_FOUND:
		return TPU_OUTAGE_MISSING;
	case TPU_HOST_MAINTENANCE:
		return TPU_OUTAGE_MAINTENANCE;
	case TPU_HOST_PREEMPTING:
		return TPU_OUTAGE_PREEMPTING;
	case TPU_HOST_UNKNOWN:
	case TPU_HOST_HEALTHY:
		break;
	}
	return TPU_OUTAGE_NONE;
}

enum tpu_outage tpu_outage_of_reason(const char *reason)
{
	if (!*reason)
		return TPU_OUTAGE_NONE;
	if (!tpu_starts_with(reason, PREFIX))
		return TPU_OUTAGE_OTHER;
	reason += strlen(PREFIX);
	for (enum tpu_outage outage = TPU_OUTAGE_CHIP; outage < TPU_OUTAGE_OTHER; outage++) {
		const char *rest;

		if (!tpu_starts_with(reason, names[outage]))
			continue;
		rest = reason + strlen(names[outage]);
		/* Slurm appends " : reboot issued" and the like. */
		if (!*rest || tpu_starts_with(rest, " (") || tpu_starts_with(rest, " : "))
			return outage;
	}
	return TPU_OUTAGE_OTHER;
}

const char *tpu_outage_name(enum tpu_outage outage)
{
	return names[outage];
}

struct tpu_reason tpu_outage_reason(enum tpu_outage outage, const char *detail)
{
	struct tpu_reason reason;

	if (detail && *detail)
		snprintf(reason.text, sizeof(reason.text), PREFIX "%s (%.*s)", names[outage],
			 tpu_cut_length(detail, 160), detail);
	else
		snprintf(reason.text, sizeof(reason.text), PREFIX "%s", names[outage]);
	tpu_make_printable(reason.text);
	return reason;
}

bool tpu_outage_breaks_jobs(enum tpu_outage outage)
{
	return outage != TPU_OUTAGE_NONE && outage != TPU_OUTAGE_MAINTENANCE &&
	       outage != TPU_OUTAGE_REPLACED;
}

bool tpu_outage_is_watched(enum tpu_outage outage)
{
	return outage >= TPU_OUTAGE_CHIP && outage <= TPU_OUTAGE_PROBATION;
}

enum tpu_outage tpu_outage_of_node(const struct tpu_node *node)
{
	if (!node->drained && !node->down)
		return TPU_OUTAGE_NONE;
	return *node->reason ? tpu_outage_of_reason(node->reason) : TPU_OUTAGE_OTHER;
}

bool tpu_outage_outlasts_drain(const struct tpu_node *node)
{
	return node->drained && tpu_outage_of_node(node) > TPU_OUTAGE_EMPTIED;
}

/* The length of the reason without the trace of an earlier fault, which goes into *beneath. */
static size_t split_reason(const char *reason, enum tpu_outage *beneath)
{
	const char *trace = strrchr(reason, ':');

	for (*beneath = TPU_OUTAGE_CHIP; trace && trace > reason && tpu_outage_is_watched(*beneath);
	     ++*beneath)
		if (tpu_starts_with(trace - 1, BENEATH) &&
		    strcmp(trace - 1 + strlen(BENEATH), names[*beneath]) == 0)
			return trace - 1 - reason;
	*beneath = TPU_OUTAGE_NONE;
	return strlen(reason);
}

enum tpu_outage tpu_outage_beneath(const struct tpu_node *node)
{
	enum tpu_outage outage = tpu_outage_of_node(node);

	if (outage == TPU_OUTAGE_ADMIN || outage == TPU_OUTAGE_EMPTIED)
		split_reason(node->reason, &outage);
	return tpu_outage_is_watched(outage) ? outage : TPU_OUTAGE_NONE;
}

struct tpu_reason tpu_outage_reason_over(const struct tpu_node *node, struct tpu_reason reason)
{
	size_t length = strlen(reason.text);

	if (tpu_outage_beneath(node))
		snprintf(reason.text + length, sizeof(reason.text) - length, BENEATH "%s",
			 names[tpu_outage_beneath(node)]);
	return reason;
}

bool tpu_outage_is_same_order(const struct tpu_node *a, const struct tpu_node *b)
{
	enum tpu_outage beneath;
	size_t length = split_reason(a->reason, &beneath);

	return length == split_reason(b->reason, &beneath) &&
	       memcmp(a->reason, b->reason, length) == 0;
}
