#include "tools/tpuslice/simulate/trace/csv.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"

#define SEPARATORS ",;\t|"
#define MAX_CELLS 256
#define HEAD_BYTES 4096
#define ABSENT SIZE_MAX

struct cells {
	char *at[MAX_CELLS];
	size_t count;
	char *beyond; /* the rest of a line with more than MAX_CELLS */
	bool unclosed_quote;
	size_t n_filled; /* up to the last that is not empty */
};

struct layout {
	const struct tpu_column *columns;
	size_t n_columns;
	char separator;
	size_t n_cells;
	size_t place[TPU_CSV_MAX_COLUMNS];
	size_t n_found;
	const struct tpu_column *missing;
	const struct tpu_column *doubled;
	const struct tpu_column *too_far;
};

bool tpu_same_word(const char *a, const char *b)
{
	for (;; a++, b++) {
		while (*a && !isalnum((unsigned char)*a))
			a++;
		while (*b && !isalnum((unsigned char)*b))
			b++;
		if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
			return false;
		if (!*a)
			return true;
	}
}

/* Unquotes the first cell in place, and moves *rest past it, or to NULL after the last. */
static char *cut_cell(char **rest, char separator, bool *unclosed_quote)
{
	char *cell = *rest + strspn(*rest, " ");
	bool quoted = *cell == '"';
	char *from = cell + quoted;
	char *to = cell;

	for (; *from && (quoted || *from != separator); from++) {
		if (quoted && *from == '"' && from[1] != '"')
			quoted = false;
		else
			*to++ = quoted && *from == '"' ? *from++ : *from;
	}
	*unclosed_quote = quoted;
	*rest = *from ? from + 1 : NULL;
	*to = '\0';
	return tpu_trim(cell);
}

static void split(char *line, char separator, struct cells *cells)
{
	cells->count = 0;
	cells->n_filled = 0;
	while (line && cells->count < MAX_CELLS) {
		cells->at[cells->count] = cut_cell(&line, separator, &cells->unclosed_quote);
		if (*cells->at[cells->count++])
			cells->n_filled = cells->count;
	}
	cells->beyond = line;
}

static bool names_column(const char *cell, const struct tpu_column *column)
{
	for (size_t i = 0; i < TPU_CSV_MAX_NAMES && column->names[i]; i++) {
		if (tpu_same_word(cell, column->names[i]))
			return true;
	}
	return false;
}

bool tpu_csv_mentions(const char *text, const struct tpu_column *column)
{
	char head[HEAD_BYTES] = "";

	memcpy(head, text, strnlen(text, sizeof(head) - 1));
	for (char *rest = head; rest;) {
		char *cell = strsep(&rest, SEPARATORS "\r\n");

		if (names_column(cell, column))
			return true;
		while (cell) {
			if (names_column(strsep(&cell, " "), column))
				return true;
		}
	}
	return false;
}

static void look_beyond(char *rest, struct layout *layout)
{
	for (bool unclosed_quote; rest;) {
		const char *cell = cut_cell(&rest, layout->separator, &unclosed_quote);

		for (size_t c = 0; c < layout->n_columns; c++) {
			if (layout->place[c] == ABSENT && names_column(cell, &layout->columns[c])) {
				layout->too_far = &layout->columns[c];
				layout->n_found++;
			}
		}
	}
}

static void match_columns(const struct cells *cells, struct layout *layout)
{
	layout->n_cells = cells->n_filled;
	for (size_t c = 0; c < layout->n_columns; c++) {
		const struct tpu_column *column = &layout->columns[c];

		layout->place[c] = ABSENT;
		for (size_t i = 0; i < cells->n_filled; i++) {
			if (!names_column(cells->at[i], column))
				continue;
			if (layout->place[c] != ABSENT && !column->has_twins)
				layout->doubled = column;
			layout->place[c] = i;
		}
		if (layout->place[c] != ABSENT)
			layout->n_found++;
		else if (!column->optional && !layout->missing)
			layout->missing = column;
	}
}

/* Replaces *best if the line, under some separator, names more columns. */
static void try_as_header(const char *line, struct layout *best)
{
	for (const char *separator = SEPARATORS; *separator; separator++) {
		struct layout layout = { .columns = best->columns,
					 .n_columns = best->n_columns,
					 .separator = *separator };
		char *copy = tpu_strdup(line);
		struct cells cells;

		split(copy, *separator, &cells);
		match_columns(&cells, &layout);
		look_beyond(cells.beyond, &layout);
		free(copy);
		if (layout.n_found > best->n_found)
			*best = layout;
	}
}

static enum tpu_status fail_without_header(const struct layout *layout, struct tpu_error *err)
{
	tpu_error_set(err, TPU_BAD_INPUT, "no header: no line names the columns");
	for (size_t c = 0; c < layout->n_columns; c++) {
		if (!layout->columns[c].optional)
			tpu_error_set(err, TPU_BAD_INPUT, "%s%s %s", err->text, c ? "," : "",
				      layout->columns[c].names[0]);
	}
	return TPU_BAD_INPUT;
}

static enum tpu_status find_header(struct tpu_lines *lines, struct layout *layout,
				   struct tpu_error *err)
{
	size_t nearest_line = 0;

	for (char *line; (!layout->n_found || layout->missing) && (line = tpu_lines_next(lines));) {
		size_t n_found = layout->n_found;

		try_as_header(line, layout);
		if (layout->n_found > n_found)
			nearest_line = lines->number;
	}
	if (!layout->n_found)
		return fail_without_header(layout, err);
	if (layout->too_far)
		return tpu_fail(err, TPU_BAD_INPUT,
				"line %zu: only the first %d columns are read; move %s among them",
				nearest_line, MAX_CELLS, layout->too_far->names[0]);
	if (layout->missing)
		return tpu_fail(err, TPU_BAD_INPUT, "line %zu: the header lacks the column %s",
				nearest_line, layout->missing->names[0]);
	if (layout->doubled)
		return tpu_fail(err, TPU_BAD_INPUT,
				"line %zu: two columns could be %s; rename or remove one",
				nearest_line, layout->doubled->names[0]);
	return TPU_OK;
}

static enum tpu_status read_row(char *line, const struct layout *layout, tpu_row_reader *read,
				void *context, struct tpu_error *err)
{
	struct tpu_row row = { .columns = layout->columns, .separator = layout->separator };
	bool repeats_header = true;
	struct cells cells;

	split(line, layout->separator, &cells);
	if (!cells.n_filled || cells.at[0][0] == '#' || tpu_same_word(cells.at[0], "total"))
		return TPU_OK;
	if (cells.unclosed_quote)
		return tpu_fail(err, TPU_BAD_INPUT,
				"a quote is not closed; keep each row on one line");
	if (cells.n_filled > layout->n_cells)
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"%zu values under %zu columns; quote a value that holds a separator",
			cells.n_filled, layout->n_cells);
	for (size_t c = 0; c < layout->n_columns; c++) {
		row.cells[c] = layout->place[c] < cells.count ? cells.at[layout->place[c]] : "";
		if (layout->columns[c].optional)
			continue;
		if (!*row.cells[c])
			return tpu_fail(err, TPU_BAD_INPUT, "no value for %s",
					layout->columns[c].names[0]);
		repeats_header = repeats_header && names_column(row.cells[c], &layout->columns[c]);
	}
	return repeats_header ? TPU_OK : read(&row, context, err);
}

enum tpu_status tpu_csv_read(char *text, const struct tpu_column *columns, size_t n_columns,
			     tpu_row_reader *read, void *context, struct tpu_error *err)
{
	struct layout layout = { .columns = columns, .n_columns = n_columns };
	struct tpu_lines lines = { .rest = text };

	if (find_header(&lines, &layout, err) != TPU_OK)
		return err->code;
	for (char *line; (line = tpu_lines_next(&lines));) {
		if (read_row(line, &layout, read, context, err) != TPU_OK)
			return tpu_error_prefix(err, "line %zu", lines.number);
	}
	return TPU_OK;
}

/* Whether mark, in number, stands where a thousands mark could: as in 1,234 but not 0,234. */
static bool could_group_thousands(const char *number, const char *mark)
{
	return mark && mark > number && mark - number <= 3 && number[0] != '0' &&
	       strspn(mark + 1, "0123456789") == 3 && !mark[4];
}

enum tpu_status tpu_row_number(const struct tpu_row *row, size_t column, double max, double *value,
			       struct tpu_error *err)
{
	const char *name = row->columns[column].names[0];
	const char *cell = row->cells[column];
	char number[40];
	bool fits = tpu_copy(number, sizeof(number), cell);
	char *comma = strchr(number, ',');

	/* Semicolons are the sign of a locale in which the point groups thousands. */
	if (could_group_thousands(number, comma) ||
	    (row->separator == ';' && could_group_thousands(number, strchr(number, '.'))))
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"%s '%s' is ambiguous; drop a thousands mark, or add a fourth decimal",
			name, cell);
	if (comma)
		*comma = '.';
	if (!fits || !tpu_parse_decimal(number, value))
		return tpu_fail(err, TPU_BAD_INPUT, "%s '%.40s' is not a plain number", name, cell);
	if (*value < 0 || *value > max)
		return tpu_fail(err, TPU_BAD_INPUT, "%s '%s' is not between 0 and %.0f", name, cell,
				max);
	return TPU_OK;
}
