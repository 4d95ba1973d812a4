/*
 * Why a host is out of service. The cause is stored in Slurm as the start of the drain's reason,
 * and decides who may bring the host back.
 */
#pragma once

#include "lib/client/node.h"
#include "lib/fabric/fabric.h"

enum tpu_outage {
	TPU_OUTAGE_NONE,

	/* The watcher resumes these once the fabric finds the host healthy. */
	TPU_OUTAGE_CHIP,
	TPU_OUTAGE_HBM,
	TPU_OUTAGE_LINK,
	TPU_OUTAGE_UNHEALTHY,
	TPU_OUTAGE_MISSING,
	TPU_OUTAGE_REPLACED,
	TPU_OUTAGE_MAINTENANCE,
	TPU_OUTAGE_PREEMPTING,
	TPU_OUTAGE_FORMING, /* blamed for a failed form, with no fault to show for it */
	TPU_OUTAGE_BURN_IN, /* it is healthy, and the host itself ends this */
	TPU_OUTAGE_PROBATION,

	/* It never resumes these. */
	TPU_OUTAGE_ADMIN,   /* tpuslice drain */
	TPU_OUTAGE_EMPTIED, /* tpuslice drain --move */
	TPU_OUTAGE_BURN_IN_FAILED,
	TPU_OUTAGE_REPORTED, /* tpuslice report-fault */
	TPU_OUTAGE_OTHER,    /* scontrol, Slurm itself, or a check on the host */
};

struct tpu_reason {
	char text[232];
};

/* TPU_OUTAGE_NONE for a healthy host, and one of which nothing is known. Ask the judge first. */
enum tpu_outage tpu_outage_of_host(enum tpu_host_state state);

/* TPU_OUTAGE_NONE for an empty reason. */
enum tpu_outage tpu_outage_of_reason(const char *reason);

/* "chip error". */
const char *tpu_outage_name(enum tpu_outage outage);

/* "tpuslice: chip error (DETAIL)". detail may be NULL; it is made printable and cut to fit. */
struct tpu_reason tpu_outage_reason(enum tpu_outage outage, const char *detail);

/* The others leave a job that is running as sound as it was. */
bool tpu_outage_breaks_jobs(enum tpu_outage outage);
bool tpu_outage_is_watched(enum tpu_outage outage);

/* Why Slurm keeps the node out of service; TPU_OUTAGE_NONE if it does not. */
enum tpu_outage tpu_outage_of_node(const struct tpu_node *node);

/* A drain with a cause of its own, which the work on its cube must not replace. */
bool tpu_outage_outlasts_drain(const struct tpu_node *node);

/* The fault of the watcher's that a node has, or had when an admin drained it; else
 * TPU_OUTAGE_NONE. */
enum tpu_outage tpu_outage_beneath(const struct tpu_node *node);

/* An admin's reason for that node, which keeps a trace of such a fault. */
struct tpu_reason tpu_outage_reason_over(const struct tpu_node *node, struct tpu_reason reason);

/* Whether one order drained both, whatever they had before. */
bool tpu_outage_is_same_order(const struct tpu_node *a, const struct tpu_node *b);
