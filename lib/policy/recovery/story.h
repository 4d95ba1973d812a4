/* A job's history in words and figures. */
#pragma once

#include "lib/model/record/job.h"

struct tpu_line {
	char text[512];
};

/* "8x8x8", or "2 x 4x4x4" for several slices. */
struct tpu_name tpu_attempt_size(const struct tpu_attempt *attempt);

/* The detail, or else the name of the cause. */
const char *tpu_attempt_why(const struct tpu_attempt *attempt);

/* What ended the attempt before the latest, and what has changed; "" on a first start. */
struct tpu_line tpu_restart_reason(const struct tpu_job_record *record);

/*
 * The time from the end of an attempt that tpuslice restarts until the next one ran, or failed to
 * form in its turn. If that is still to come, until now; with a now of 0, none.
 */
time_t tpu_history_lost_s(const struct tpu_history *history, uint32_t index, time_t now);

/* Where a job's chip time went, in chip-seconds. */
enum tpu_spending {
	TPU_SPENT_COMPUTING,
	TPU_SPENT_FORMING,
	TPU_SPENT_RESTARTING, /* between attempts, at the size that it asked for */
	TPU_SPENT_HUNG,
	TPU_SPENT_SMALLER, /* the chips that it lacked while it ran on fewer */
	TPU_SPENDINGS,
};

/* With a now of 0, nothing is counted for what has not ended. */
void tpu_history_spending(const struct tpu_job_record *record, time_t now,
			  int64_t chip_s[TPU_SPENDINGS]);

/* "rank 3 on tpu0003 ended with status 1"; "" if no task failed. */
struct tpu_line tpu_failure_words(const struct tpu_failure *failure);
