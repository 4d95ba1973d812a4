/*
 * Tasks that have only part of their slice: a shell, or a step on one host. The runtime waits for
 * every host that it is told of, so each either stands alone or joins the others, and says which.
 */
#pragma once

#include <slurm/spank.h>

#include "lib/policy/taskenv/taskenv.h"

/* The user's; srun passes it on behind "SLURM_". */
#define TPU_JOIN_VARIABLE "TPUSLICE_JOIN_STEPS"

enum tpu_joining {
	TPU_JOINING_UNSET,
	TPU_JOINING_NO,
	TPU_JOINING_YES,
};

struct tpu_part {
	bool is_shell;
	enum tpu_joining joining;
	char *hosts; /* what task points to once it has joined */
	char *tasks_per_host;
};

/* In srun. */
enum tpu_status tpu_part_send_choice(struct tpu_error *err);
bool tpu_part_is_joining(void);

/* In a task: makes it a step of its host alone, or one of all the job's hosts. */
void tpu_part_settle(spank_t spank, const struct tpu_job_record *record, bool is_script,
		     struct tpu_task *task, struct tpu_part *part);

/* Adds what such a task needs, and tells its user where it stands. */
void tpu_part_finish(spank_t spank, const struct tpu_part *part,
		     const struct tpu_job_record *record, const struct tpu_position *position,
		     struct tpu_variables *variables);

void tpu_part_clear(struct tpu_part *part);
