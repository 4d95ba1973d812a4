/* The classes of chip time, and which of them a host is in for as long as no job has it. */
#pragma once

#include "lib/client/snapshot/snapshot.h"

enum tpu_class {
	/* These four are what Slurm counts as allocated. */
	TPU_CLASS_COMPUTING,
	TPU_CLASS_FORMING,
	TPU_CLASS_RESTARTING,
	TPU_CLASS_HUNG,

	TPU_CLASS_IDLE,
	TPU_CLASS_WAITED_FOR,
	TPU_CLASS_KEPT,
	TPU_CLASS_BROKEN,
	TPU_CLASS_MAINTENANCE,
	TPU_CLASS_UNKNOWN,
	TPU_CLASSES,
};

/* "idle_jobs_wait" in records, and "idle though jobs wait" for people. */
extern const char *const tpu_class_keys[TPU_CLASSES];
extern const char *const tpu_class_words[TPU_CLASSES];

/* TPU_CLASS_UNKNOWN for NULL and for any other word. */
enum tpu_class tpu_class_find(const char *key);

#define TPU_CAUSE_HOST_CHECK "host check"
#define TPU_CAUSE_SCONTROL "drained with scontrol"
#define TPU_CAUSE_NOT_IN_SLURM "unknown to Slurm"
/* The one fault that is a whole cube's: its hosts stay in service, for smaller shapes. */
#define TPU_CAUSE_CUBE_LINK "cube link"

struct tpu_host_class {
	enum tpu_class class;
	const char *cause;         /* one of a few fixed phrases, or "" */
	const struct tpu_job *job; /* for which it is kept; may be NULL */
	bool unfit;
};

/* One for each host id. The caller frees the array. */
struct tpu_host_class *tpu_classify_hosts(const struct tpu_snapshot *snapshot);

/* Whether a host that is out for this cause has had a fault, and is not just on its way back. */
bool tpu_is_fault(const char *cause);

/* Whether nothing but a lack of hosts, or the jobs ahead of it, keeps this TPU job from starting.
 */
bool tpu_job_awaits_hosts(const struct tpu_job *job, time_t now);
