/*
 * CSV as people and spreadsheets write it. The header is the first line that names every required
 * column, in any order and letter case; it also settles the separator (comma, semicolon, tab or
 * bar). Blank rows, "#" comments, repeats of the header, a "Total" row and unknown columns are
 * skipped.
 */
#pragma once

#include "tools/tpuslice/simulate/trace/source.h"

#define TPU_CSV_MAX_COLUMNS 8
#define TPU_CSV_MAX_NAMES 4

struct tpu_column {
	const char *names[TPU_CSV_MAX_NAMES]; /* messages use the first */
	bool optional;
	bool has_twins; /* several of the names may be there; the last column counts */
};

struct tpu_row {
	const struct tpu_column *columns;
	const char *cells[TPU_CSV_MAX_COLUMNS]; /* trimmed; "" for an absent optional column */
	char separator;
};

typedef enum tpu_status tpu_row_reader(const struct tpu_row *row, void *context,
				       struct tpu_error *err);

/* Cuts up text and calls read for each row. An error gains the line's number. */
enum tpu_status tpu_csv_read(char *text, const struct tpu_column *columns, size_t n_columns,
			     tpu_row_reader *read, void *context, struct tpu_error *err);

/* Whether some word in the first lines of text is a name of the column. */
bool tpu_csv_mentions(const char *text, const struct tpu_column *column);

/* A number from 0 to max. It may have a decimal comma, unless that could be a thousands mark. */
enum tpu_status tpu_row_number(const struct tpu_row *row, size_t column, double max, double *value,
			       struct tpu_error *err);

/* Whether they are equal in their letters and digits, in any case. */
bool tpu_same_word(const char *a, const char *b);
