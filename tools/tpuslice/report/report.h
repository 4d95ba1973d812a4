/* Where the chip time of a period went, worked out from the event log alone. */
#pragma once

#include "lib/base/index.h"
#include "tools/tpuslice/report/class.h"

/* The watcher states anew, this often, what all hosts are and which attempts run. */
#define TPU_CENSUS_INTERVAL_S (6 * 3600)
#define TPU_MAX_BINS 48

enum tpu_key {
	TPU_BY_ACCOUNT,
	TPU_BY_USER,
	TPU_BY_JOB,
	TPU_BY_NAME, /* the job's; it goes with TPU_BY_JOB */
	TPU_BY_SHAPE,
	TPU_BY_CAUSE,
	TPU_KEYS,
};

extern const char *const tpu_key_names[TPU_KEYS];

/* Each text is stored once, and known by its number. 0 is "". */
struct tpu_words {
	char **texts;
	size_t count;
	size_t capacity;
	struct tpu_index index;
};

struct tpu_row {
	uint32_t keys[TPU_KEYS]; /* words */
	uint32_t n_interrupts;   /* attempts that tpuslice ended */
	int64_t chip_s[TPU_CLASSES];
};

struct tpu_rows {
	struct tpu_row *items;
	size_t count;
	size_t capacity;
	struct tpu_index index;
};

/* The faults of one cause on one host, or on one cube as a whole. Its texts are words. */
struct tpu_offence {
	uint32_t hosts;
	uint32_t cause;
	uint32_t detail; /* of the latest */
	time_t latest;
	uint32_t n_faults;
	uint32_t n_jobs;       /* attempts that they ended */
	int64_t job_chip_s;    /* those attempts' chips, until their jobs ran again */
	int64_t broken_chip_s; /* its own chips, until it was back */
};

struct tpu_report {
	/* The caller sets these. */
	time_t since; /* becomes the start of the record, with starts_with_record */
	time_t until;
	bool starts_with_record;
	bool by_job;

	bool ends_now;
	struct tpu_words words;
	struct tpu_rows rows;
	int64_t total_chip_s; /* from the inventory, whatever the classes add up to */
	int64_t chip_s[TPU_CLASSES];
	time_t bin_s;
	int64_t bins[TPU_MAX_BINS][TPU_CLASSES];
	struct tpu_offence *offences; /* the most frequent first */
	size_t n_offences;
	uint32_t n_faults;
};

/* TPU_NOT_FOUND if no watcher has written to the log. The caller always clears the report. */
enum tpu_status tpu_report_load(struct tpu_report *report, const char *directory,
				struct tpu_error *err);
void tpu_report_clear(struct tpu_report *report);

/*
 * The rows added up by some keys, a bit for each, with the largest first. The caller clears them.
 * jobs_only leaves out the time that belongs to no job, unless the only key is the cause.
 */
struct tpu_rows tpu_report_group(const struct tpu_report *report, unsigned keys, bool jobs_only);

/* For qsort: the most frequent first, and then the most costly. */
int tpu_offence_compare(const void *left, const void *right);

uint32_t tpu_words_add(struct tpu_words *words, const char *text);

static inline const char *tpu_word(const struct tpu_report *report, uint32_t word)
{
	return word ? report->words.texts[word] : "";
}

/* The place of the row with these keys, which is made if need be. */
uint32_t tpu_rows_find(struct tpu_rows *rows, const uint32_t keys[TPU_KEYS]);
void tpu_rows_clear(struct tpu_rows *rows);

/* Of the classes before end. */
int64_t tpu_chip_sum(const int64_t chip_s[TPU_CLASSES], enum tpu_class end);
