#include "tools/tpuslice/table.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define GAP 2

static size_t count_characters(const char *utf8)
{
	size_t count = 0;

	for (; *utf8; utf8++)
		count += (*utf8 & 0xc0) != 0x80;
	return count;
}

void tpu_table_cell(struct tpu_table *table, const char *format, ...)
{
	size_t *width = &table->widths[table->n_cells++ % strlen(table->alignment)];
	char cell[TPU_ERROR_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(cell, sizeof(cell), format, args);
	va_end(args);
	tpu_make_printable(cell);
	tpu_text_append(&table->cells, cell, strlen(cell) + 1);
	if (count_characters(cell) > *width)
		*width = count_characters(cell);
}

void tpu_table_header(struct tpu_table *table, const char *titles)
{
	while (*titles) {
		int length = (int)strcspn(titles, "|");

		tpu_table_cell(table, "%.*s", length, titles);
		titles += length + (titles[length] == '|');
	}
}

void tpu_table_flush(struct tpu_table *table, struct tpu_text *out)
{
	size_t n_columns = strlen(table->alignment);
	const char *cell = table->cells.data;
	size_t n_owed = 0;

	for (size_t i = 0; i < table->n_cells; i++, cell += strlen(cell) + 1) {
		size_t column = i % n_columns;
		size_t padding = table->widths[column] - count_characters(cell);
		bool is_right = table->alignment[column] == 'r';

		n_owed += is_right ? padding : 0;
		if (*cell) {
			tpu_text_printf(out, "%*s%s", (int)n_owed, "", cell);
			n_owed = 0;
		}
		n_owed += GAP + (is_right ? 0 : padding);
		if (column + 1 == n_columns) {
			tpu_text_append(out, "\n", 1);
			n_owed = 0;
		}
	}
	tpu_text_clear(&table->cells);
	*table = (struct tpu_table){ .alignment = table->alignment };
}

struct tpu_name tpu_duration_name(time_t duration_s)
{
	long minutes = (long)(duration_s + 59) / 60;
	struct tpu_name name;

	if (duration_s < 60)
		snprintf(name.text, sizeof(name.text), "%lds", (long)duration_s);
	else if (minutes < 60)
		snprintf(name.text, sizeof(name.text), "%ldm", minutes);
	else if (minutes < 24 * 60)
		snprintf(name.text, sizeof(name.text), "%ldh%02ldm", minutes / 60, minutes % 60);
	else
		snprintf(name.text, sizeof(name.text), "%ldd%02ldh", minutes / 60 / 24,
			 minutes / 60 % 24);
	return name;
}
