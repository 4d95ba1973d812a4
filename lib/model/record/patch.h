/*
 * What a program outside slurmctld has learnt of one attempt. It travels as the AdminComment of a
 * job update, and job_submit/tpuslice acts on it under the job lock instead of storing it.
 */
#pragma once

#include "lib/model/record/history.h"

#define TPU_PATCH_PREFIX "tpuslice-patch:"

/* A plain value. */
struct tpu_patch {
	uint32_t restart_count; /* names the attempt; a patch for an earlier one is dropped */
	enum tpu_cause cause;   /* TPU_CAUSE_NONE: its slices are active */
	bool post_mortem;       /* the sender requeued it, having found it failed */
	bool script_ended;      /* nothing is left to wait for */
	char detail[256];
	char dead_hosts[1024]; /* a host list */
};

/* text may be NULL. TPU_NOT_FOUND if it is no patch. */
enum tpu_status tpu_patch_read(const char *text, struct tpu_patch *patch, struct tpu_error *err);

/* The caller frees the result. */
char *tpu_patch_write(const struct tpu_patch *patch);
