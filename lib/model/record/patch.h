/*
 * What a program outside slurmctld has learnt of one attempt. It travels as the AdminComment of a
 * job update, and job_submit/tpuslice acts on it under the job lock instead of storing it.
 */
#pragma once

#include "lib/model/record/history.h"

#define TPU_PATCH_PREFIX "tpuslice-patch:"

/* For a cause that moves the job. */
enum tpu_move_stage {
	TPU_MOVE_ASKED,     /* if there is room; the warning waits for what can be formed ahead */
	TPU_MOVE_READY,     /* that has been formed */
	TPU_MOVE_ABANDONED, /* or could not be */
	TPU_MOVE_FORCED,    /* the job is warned now, room or not */
};

/* A plain value. */
struct tpu_patch {
	uint32_t restart_count; /* names the attempt; a patch for an earlier one is dropped */
	enum tpu_cause cause;   /* TPU_CAUSE_NONE: its slices are active */
	bool post_mortem;       /* the sender requeued it, having found it failed */
	bool script_ended;      /* nothing is left to wait for */
	char detail[256];
	char dead_hosts[1024];  /* a host list */
	char suspects[128];     /* likewise; a move avoids these, or else all that the job has */
	char destination[1024]; /* likewise; if given, a move may use no other hosts */
	struct tpu_shape shape; /* to regrow to; none for the largest */
	enum tpu_move_stage stage;
	time_t due;     /* a warned job must have gone by then; 0 for no such time */
	uint8_t status; /* of a script that crashed */
	uint32_t hung_s;
	struct tpu_failure failure; /* if it has a host, the patch tells of nothing else */
	bool ends_step;             /* its tasks form one runtime */
};

/* text may be NULL. TPU_NOT_FOUND if it is no patch. */
enum tpu_status tpu_patch_read(const char *text, struct tpu_patch *patch, struct tpu_error *err);

/* The caller frees the result. */
char *tpu_patch_write(const struct tpu_patch *patch);
