/* Running totals of what has happened to slices, which neither Slurm nor the fabric remembers. */
#pragma once

#include "lib/model/record/job.h"

enum tpu_counter {
	TPU_COUNT_FORMED, /* slices */
	TPU_COUNT_REUSED,
	TPU_COUNT_DEFORM_FAILURES, /* attempts */
	TPU_COUNT_FALLBACKS,
	TPU_COUNT_CAUSES, /* plus an enum tpu_cause */
	TPU_COUNTERS = TPU_COUNT_CAUSES + TPU_CAUSES,
};

enum tpu_timer {
	TPU_TIME_FORM,
	TPU_TIME_DEFORM,
	TPU_TIME_RECOVERY,
	TPU_TIMERS,
};

#define TPU_BOUNDS 10

/* The upper ends of a histogram's buckets. Changing them changes the stored format. */
extern const uint32_t tpu_bounds_s[TPU_BOUNDS];

struct tpu_histogram {
	int64_t counts[TPU_BOUNDS + 1]; /* not cumulative; the last is for anything longer */
	int64_t sum_ms;
};

/* A plain value. */
struct tpu_totals {
	int64_t counters[TPU_COUNTERS];
	struct tpu_histogram timers[TPU_TIMERS];
};

void tpu_totals_time(struct tpu_totals *totals, enum tpu_timer timer, int64_t duration_ms);

/* The record's latest attempt has its slices, after form_ms. */
void tpu_totals_start(struct tpu_totals *totals, const struct tpu_job_record *record,
		      int64_t form_ms, time_t now);

/* Adds to totals. Text that is damaged or of another version adds nothing. */
void tpu_totals_parse(struct tpu_totals *totals, const char *text);

/* The caller frees the result. */
char *tpu_totals_format(const struct tpu_totals *totals);
