/* Text in aligned columns. Cells are made printable, so they may hold anyone's words. */
#pragma once

#include <time.h>

#include "lib/base/text.h"
#include "lib/model/shape/shape.h"

#define TPU_TABLE_MAX_COLUMNS 20

/* Start it as { .alignment = "lrl" }: a letter for each column, left or right. */
struct tpu_table {
	const char *alignment;
	struct tpu_text cells; /* each with its terminator */
	size_t n_cells;
	size_t widths[TPU_TABLE_MAX_COLUMNS];
};

/* Cells fill the rows from left to right. */
void tpu_table_cell(struct tpu_table *table, const char *format, ...) TPU_PRINTF(2);
/* A cell for each part of titles between bars: "JOB|STATE". */
void tpu_table_header(struct tpu_table *table, const char *titles);

/* Appends the table to out, and empties it. */
void tpu_table_flush(struct tpu_table *table, struct tpu_text *out);

/* "45s", "12m", "1h05m", "3d04h". */
struct tpu_name tpu_duration_name(time_t duration_s);
