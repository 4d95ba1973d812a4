/* Reading and writing what tpuslice keeps in a Slurm job. All need the job write lock. */
#pragma once

#include "lib/model/record/job.h"
#include "lib/policy/placement/board.h"
#include "select_tpuslice/slurm/slurm.h"

/*
 * The job's record, from a small cache, since backfill asks about one job dozens of times in a row.
 * It holds until the next call. NULL if the job has none or it cannot be read.
 */
const struct tpu_job_record *tpu_job_peek(const job_record_t *job);
void tpu_job_cache_clear(void);

/* Replaces the job's record. Returns whether that changed it: tpu_allocations_note is then due. */
bool tpu_job_store(job_record_t *job, const struct tpu_job_record *record);

/* Sets the job's SystemComment, or with NULL clears it, unless the site has written there. */
void tpu_job_comment(job_record_t *job, const char *text);

/* Sets *comment, a string of Slurm's allocator, to carry this record, or none if NULL. */
void tpu_comment_set_record(char **comment, const struct tpu_job_record *record);

/* Its time limit, or its partition's; a year if there is none. */
time_t tpu_job_duration_s(const job_record_t *job);

/* Whether the site's preemption rules let some other job requeue or cancel this one. */
bool tpu_job_is_preemptable(job_record_t *job);

struct tpu_standing tpu_job_standing(const job_record_t *job, bool recovering);
