/* From the end of a broken attempt to the start of the next. */
#pragma once

#include "select_tpuslice/attempt/case.h"

/* Puts the job first and holds its surviving cubes. The caller stores the record. */
void tpu_restart_prepare(struct tpu_case *self);

/* Undoes that, once the job has started or never will. The caller stores the record. */
void tpu_restart_settle(job_record_t *job, struct tpu_job_record *record);

/* For the phases "ended" and "waiting". Returns as tpu_recovery_visit. */
int64_t tpu_restart_visit(struct tpu_case *self);

/* How soon to look again at an ended attempt: most are cleaned up within a moment. */
int64_t tpu_cleanup_poll_ms(const struct tpu_case *self);
