/* A move: hosts are claimed, the watcher forms them, and only then is the job warned. */
#pragma once

#include "lib/model/record/job.h"
#include "lib/policy/recovery/step.h"
#include "select_tpuslice/slurm/slurm.h"

/* Takes it as far as the event's patch says. Returns whether it did. Needs the write locks. */
bool tpu_move_advance(job_record_t *job, struct tpu_job_record *record,
		      const struct tpu_event *event);
