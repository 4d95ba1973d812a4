#include "lib/model/config/scanner.h"

#include <string.h>
#include <strings.h>

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define LINE_ENDS "\r\n"
#define BARE_VALUE_ENDS " \t#\\\"'" LINE_ENDS

/* Editors add byte-order marks, and text pasted from a web page has no-break spaces. */
static size_t blank_length(const char *text)
{
	static const char *const blanks[] = { " ", "\t", "\xef\xbb\xbf", "\xc2\xa0" };

	for (size_t i = 0; i < TPU_COUNT(blanks); i++)
		if (*text == blanks[i][0] && tpu_starts_with(text, blanks[i]))
			return strlen(blanks[i]);
	return 0;
}

/* Also skips a comment, but not the end of its line. */
static const char *after_blanks(const char *text)
{
	for (size_t length; (length = blank_length(text));)
		text += length;
	return *text == '#' ? text + strcspn(text, LINE_ENDS) : text;
}

static bool is_line_end(const char *text)
{
	return !*text || *text == '\r' || *text == '\n';
}

static void pass_line_end(struct tpu_scanner *scanner)
{
	if (!*scanner->next)
		return;
	scanner->next += tpu_starts_with(scanner->next, "\r\n") ? 2 : 1;
	scanner->line++;
}

static void skip_space(struct tpu_scanner *scanner)
{
	scanner->next = after_blanks(scanner->next);
	while (*scanner->next == '\\' && is_line_end(after_blanks(scanner->next + 1))) {
		scanner->next = after_blanks(scanner->next + 1);
		pass_line_end(scanner);
		scanner->next = after_blanks(scanner->next);
	}
}

static bool starts_pair(const char *text)
{
	size_t length = strspn(text, KEY_CHARACTERS);

	return length && *after_blanks(text + length) == '=';
}

/* How much of the word at text a message shows. */
static int shown_length(const char *text)
{
	size_t length = strcspn(text, " \t" LINE_ENDS);

	return length < 40 ? (int)length : 40;
}

static enum tpu_status read_quoted(struct tpu_scanner *scanner, struct tpu_pair *pair,
				   struct tpu_error *err)
{
	char quote = *scanner->next++;
	size_t length = strcspn(scanner->next, quote == '"' ? "\"" LINE_ENDS : "'" LINE_ENDS);

	if (scanner->next[length] != quote)
		return tpu_fail(err, TPU_BAD_INPUT, "the quote after %s= is not closed on its line",
				pair->key);
	tpu_text_append(&pair->value, scanner->next, length);
	scanner->next += length + 1;
	return TPU_OK;
}

static enum tpu_status read_bare(struct tpu_scanner *scanner, struct tpu_pair *pair,
				 struct tpu_error *err)
{
	bool goes_on;

	if (tpu_starts_with(scanner->next, "“") || tpu_starts_with(scanner->next, "‘"))
		return tpu_fail(err, TPU_BAD_INPUT, "%s= has curly quotes; use straight ones",
				pair->key);
	do {
		size_t length = 0;

		while (!strchr(BARE_VALUE_ENDS, scanner->next[length]) &&
		       !blank_length(scanner->next + length))
			length++;
		tpu_text_append(&pair->value, scanner->next, length);
		/* A list may have space after its commas. */
		goes_on = length && scanner->next[length - 1] == ',';
		scanner->next += length;
		skip_space(scanner);
	} while (goes_on && !starts_pair(scanner->next));
	return TPU_OK;
}

static enum tpu_status read_value(struct tpu_scanner *scanner, struct tpu_pair *pair,
				  struct tpu_error *err)
{
	const char *after_key = scanner->next;
	enum tpu_status status = TPU_OK;

	tpu_text_clear(&pair->value);
	skip_space(scanner);
	if (*scanner->next == '"' || *scanner->next == '\'')
		status = read_quoted(scanner, pair, err);
	else if (scanner->next == after_key || !starts_pair(scanner->next))
		status = read_bare(scanner, pair, err);
	if (status != TPU_OK)
		return status;
	if (!pair->value.length)
		return tpu_fail(err, TPU_BAD_INPUT, "%s has no value; give one or leave it out",
				pair->key);
	return TPU_OK;
}

static enum tpu_status read_pair(struct tpu_scanner *scanner, struct tpu_statement *statement,
				 struct tpu_error *err)
{
	struct tpu_pair *pair = &statement->pairs[statement->n_pairs];
	const char *word = scanner->next;
	size_t length = strspn(word, KEY_CHARACTERS);

	tpu_copy(pair->key, length < sizeof(pair->key) ? length + 1 : sizeof(pair->key), word);
	if (starts_pair(word))
		scanner->next = after_blanks(word + length) + 1;
	else if (strcasecmp(pair->key, TPU_INCLUDE_KEY) == 0)
		scanner->next += length;
	else
		return tpu_fail(err, TPU_BAD_INPUT, "'%.*s' is not Key=Value; %s",
				shown_length(word), word,
				statement->n_pairs ? "a value with spaces needs quotes around it"
						   : "a comment starts with #");
	statement->n_pairs++;
	return read_value(scanner, pair, err);
}

enum tpu_status tpu_scanner_next(struct tpu_scanner *scanner, struct tpu_statement *statement,
				 struct tpu_error *err)
{
	statement->n_pairs = 0;
	for (skip_space(scanner); *scanner->next && is_line_end(scanner->next); skip_space(scanner))
		pass_line_end(scanner);
	statement->line = scanner->line;
	for (; !is_line_end(scanner->next); skip_space(scanner)) {
		enum tpu_status status;

		if (statement->n_pairs == TPU_MAX_PAIRS)
			return tpu_fail(err, TPU_BAD_INPUT, "over the limit of %d settings a line",
					TPU_MAX_PAIRS);
		status = read_pair(scanner, statement, err);
		if (status != TPU_OK)
			return status;
	}
	return TPU_OK;
}

static const char *quote_for(const char *value)
{
	if (strchr(value, '"'))
		return "'";
	for (const char *next = value; *next; next++)
		if (strchr(BARE_VALUE_ENDS, *next) || (unsigned char)*next >= 0x80)
			return "\"";
	return value[strlen(value) - 1] == ',' ? "\"" : "";
}

void tpu_statement_format(const struct tpu_statement *statement, struct tpu_text *text)
{
	for (size_t i = 0; i < statement->n_pairs; i++) {
		const struct tpu_pair *pair = &statement->pairs[i];
		const char *quote = quote_for(pair->value.data);

		tpu_text_printf(text, "%s=%s%s%s%c", pair->key, quote, pair->value.data, quote,
				i + 1 < statement->n_pairs ? ' ' : '\n');
	}
}

void tpu_statement_clear(struct tpu_statement *statement)
{
	for (size_t i = 0; i < TPU_MAX_PAIRS; i++)
		tpu_text_clear(&statement->pairs[i].value);
	statement->n_pairs = 0;
}
