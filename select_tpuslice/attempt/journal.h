/*
 * slurmctld saves its state up to five seconds late. So that one which is killed in that time does
 * not run a script twice or restart a finished job, the latest changes to attempts are also kept in
 * shared memory, which outlives the process and is written without blocking.
 */
#pragma once

#include "lib/base/text.h"
#include "lib/model/record/job.h"
#include "select_tpuslice/slurm/slurm.h"

/* At start-up, with the jobs read: calls recall for each that an earlier slurmctld wrote about. */
void tpu_journal_open(void (*recall)(job_record_t *job));

/* Both need only the job read lock. */
void tpu_journal_add(job_record_t *job, const struct tpu_job_record *record);
void tpu_journal_add_launch(const job_record_t *job, const struct tpu_job_record *record);

struct tpu_recollection {
	bool is_news;
	bool launched;              /* the attempt that Slurm knows of */
	bool step_failed;           /* in that attempt */
	enum tpu_cause finished_by; /* TPU_CAUSE_NONE unless the job had finished for good */
	uint32_t exit_code;
	struct tpu_text
		stray_hosts; /* of launches that Slurm knows nothing of; the caller clears it */
};

/* Brings the history up to date. Only from within recall. */
struct tpu_recollection tpu_journal_recall(const job_record_t *job, struct tpu_history *history);
