/*
 * Why a host is out of service. The cause is stored in Slurm as the start of the drain's reason,
 * and decides who may bring the host back.
 */
#pragma once

#include "lib/fabric/fabric.h"

enum tpu_cause {
	TPU_CAUSE_NONE,

	/* The watcher resumes these once the fabric finds the host healthy. */
	TPU_CAUSE_CHIP,
	TPU_CAUSE_HBM,
	TPU_CAUSE_LINK,
	TPU_CAUSE_UNHEALTHY,
	TPU_CAUSE_MISSING,
	TPU_CAUSE_MAINTENANCE,
	TPU_CAUSE_PREEMPTING,
	TPU_CAUSE_FORMING, /* blamed for a failed form, with no fault to show for it */
	TPU_CAUSE_PROBATION,

	/* It never resumes these. */
	TPU_CAUSE_ADMIN,    /* tpuslice drain */
	TPU_CAUSE_REPORTED, /* tpuslice report-fault */
	TPU_CAUSE_OTHER,    /* scontrol, Slurm itself, or a check on the host */
};

struct tpu_reason {
	char text[200];
};

/* TPU_CAUSE_NONE for a healthy host, and for one of which nothing is known. */
enum tpu_cause tpu_cause_of_host(enum tpu_host_state state);

/* TPU_CAUSE_NONE for an empty reason. */
enum tpu_cause tpu_cause_of_reason(const char *reason);

/* "chip error". */
const char *tpu_cause_name(enum tpu_cause cause);

/* "tpuslice: chip error (DETAIL)". detail may be NULL; it is made printable and cut to fit. */
struct tpu_reason tpu_cause_reason(enum tpu_cause cause, const char *detail);

bool tpu_cause_is_watched(enum tpu_cause cause);
