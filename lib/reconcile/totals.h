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
	TPU_TIME_QUEUE,
	TPU_TIMERS,
};

#define TPU_BOUNDS 10

/* The upper ends of a histogram's buckets. Changing them changes the stored format. */
extern const uint32_t tpu_bounds_s[TPU_BOUNDS];

struct tpu_histogram {
	int64_t counts[TPU_BOUNDS + 1]; /* not cumulative; the last is for anything longer */
	int64_t sum_ms;
};

/* More than end at once in a restart of slurmctld, which runs their scripts again. */
#define TPU_REMEMBERED_EVENTS 1024

/* A plain value. */
struct tpu_totals {
	int64_t counters[TPU_COUNTERS];
	struct tpu_histogram timers[TPU_TIMERS];
	int64_t counted[TPU_REMEMBERED_EVENTS]; /* hashes of the latest events, newest first; then 0
						 */
};

void tpu_totals_time(struct tpu_totals *totals, enum tpu_timer timer, int64_t duration_ms);

/* The record's latest attempt has its slices, after form_ms. */
void tpu_totals_start(struct tpu_totals *totals, const struct tpu_job_record *record,
		      int64_t form_ms, time_t now);

/* False if an event of that name is among those counted. Otherwise it now is. */
bool tpu_totals_count_once(struct tpu_totals *totals, const char *event);

/* Adds to totals. Text that is damaged or of another version adds nothing. */
void tpu_totals_parse(struct tpu_totals *totals, const char *text);

/* The caller frees the result. */
char *tpu_totals_format(const struct tpu_totals *totals);
