#include "lib/base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/array.h"

#define LONGEST_SUGGESTED_WORD 64

void tpu_text_append(struct tpu_text *text, const char *bytes, size_t n_bytes)
{
	tpu_array_reserve(&text->data, &text->capacity, text->length + n_bytes + 1);
	memcpy(text->data + text->length, bytes, n_bytes);
	text->length += n_bytes;
	text->data[text->length] = '\0';
}

void tpu_text_printf(struct tpu_text *text, const char *format, ...)
{
	va_list args;
	char *added;

	va_start(args, format);
	added = tpu_vformat(format, args);
	va_end(args);
	tpu_text_append(text, added, strlen(added));
	free(added);
}

void tpu_text_shell_word(struct tpu_text *text, const char *prefix, const char *word)
{
	char *escaped = tpu_replace(word, "'", "'\\''");

	tpu_text_printf(text, "%s'%s'", prefix, escaped);
	free(escaped);
}

void tpu_text_html(struct tpu_text *text, const char *untrusted)
{
	char *copy = tpu_strdup(untrusted);

	tpu_make_printable(copy);
	for (const char *next = copy; *next; next++) {
		if (strchr("<>&\"'", *next))
			tpu_text_printf(text, "&#%d;", *next);
		else
			tpu_text_append(text, next, 1);
	}
	free(copy);
}

const char *tpu_text_peek(const struct tpu_text *text)
{
	return text->data ? text->data : "";
}

char *tpu_text_take(struct tpu_text *text)
{
	char *taken = text->data ? text->data : tpu_alloc(1, 1);

	*text = (struct tpu_text){ 0 };
	return taken;
}

void tpu_text_clear(struct tpu_text *text)
{
	free(text->data);
	*text = (struct tpu_text){ 0 };
}

char *tpu_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = tpu_vformat(format, args);
	va_end(args);
	return text;
}

char *tpu_replace(const char *text, const char *mark, const char *replacement)
{
	struct tpu_text replaced = { 0 };

	for (const char *found; (found = strstr(text, mark)); text = found + strlen(mark))
		tpu_text_printf(&replaced, "%.*s%s", (int)(found - text), text, replacement);
	tpu_text_printf(&replaced, "%s", text);
	return tpu_text_take(&replaced);
}

bool tpu_copy(char *target, size_t size, const char *source)
{
	size_t length = tpu_cut_length(source, size - 1);

	memmove(target, source, length);
	target[length] = '\0';
	return source[length] == '\0';
}

bool tpu_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

char *tpu_trim(char *text)
{
	size_t length;

	while (isspace((unsigned char)*text))
		text++;
	length = strlen(text);
	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text;
}

/* The length of the UTF-8 character at text, or 0 if it is invalid or cut short. */
static size_t decode(const unsigned char *text, uint32_t *code)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;

	*code = text[0];
	if (text[0] < 0x80)
		return 1;
	if (text[0] < 0xc0 || text[0] > 0xf4)
		return 0;
	*code &= 0xffU >> (length + 1);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	if (*code < smallest[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

/* Besides controls: what breaks a line, or turns the direction of the text that follows. */
static bool steers(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

/* Whether the text ends within the character that it starts with. */
static bool is_cut_short(const unsigned char *text)
{
	size_t length = 1;

	while ((text[length] & 0xc0) == 0x80)
		length++;
	return !text[length] && text[0] >= 0xc2 && text[0] <= 0xf4 &&
	       length < (text[0] >= 0xf0   ? 4
			 : text[0] >= 0xe0 ? 3
					   : 2);
}

void tpu_make_printable(char *text)
{
	while (*text) {
		uint32_t code;
		size_t length = decode((const unsigned char *)text, &code);

		if (length && !steers(code))
			text += length;
		else if (!length && is_cut_short((const unsigned char *)text))
			*text = '\0';
		else
			*text++ = '?';
	}
}

int tpu_cut_length(const char *text, size_t max_bytes)
{
	size_t length = strnlen(text, max_bytes);

	for (int n_back = 0; n_back < 3 && length && (text[length] & 0xc0) == 0x80; n_back++)
		length--;
	return (int)length;
}

bool tpu_parse_number(const char *text, uint64_t max, uint64_t *value)
{
	uint64_t number = 0;

	if (!*text)
		return false;
	for (; *text; text++) {
		if (*text < '0' || *text > '9' || __builtin_mul_overflow(number, 10, &number) ||
		    __builtin_add_overflow(number, *text - '0', &number) || number > max)
			return false;
	}
	*value = number;
	return true;
}

bool tpu_parse_seconds(const char *text, uint32_t max_s, uint32_t *seconds)
{
	static const struct {
		const char *suffix;
		uint32_t seconds;
	} units[] = { { "", 1 }, { "s", 1 }, { "m", 60 }, { "h", 3600 }, { "d", 86400 } };
	char *suffix;
	uint64_t number = strtoull(text, &suffix, 10);

	for (size_t i = 0; i < TPU_COUNT(units) && isdigit((unsigned char)*text); i++) {
		if (strcasecmp(suffix, units[i].suffix) == 0 &&
		    number <= max_s / units[i].seconds) {
			*seconds = (uint32_t)number * units[i].seconds;
			return true;
		}
	}
	return false;
}

bool tpu_parse_bool(const char *text, bool *value)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };

	for (size_t i = 0; i < TPU_COUNT(words); i++) {
		if (strcasecmp(text, words[i]) == 0) {
			*value = i % 2;
			return true;
		}
	}
	return false;
}

static size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

static size_t edit_distance(const char *a, const char *b)
{
	size_t row[LONGEST_SUGGESTED_WORD + 1];
	size_t n_a = strnlen(a, LONGEST_SUGGESTED_WORD);
	size_t n_b = strnlen(b, LONGEST_SUGGESTED_WORD);

	for (size_t j = 0; j <= n_b; j++)
		row[j] = j;
	for (size_t i = 1; i <= n_a; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= n_b; j++) {
			size_t replace = diagonal + (strncasecmp(&a[i - 1], &b[j - 1], 1) != 0);

			diagonal = row[j];
			row[j] = smaller(replace, smaller(row[j], row[j - 1]) + 1);
		}
	}
	return row[n_b];
}

void tpu_suggestion_offer(struct tpu_suggestion *suggestion, const char *known)
{
	size_t distance = edit_distance(suggestion->typed, known);

	if (distance > strlen(known) / 3 + 1)
		return;
	if (!suggestion->best || distance < suggestion->distance) {
		suggestion->best = known;
		suggestion->distance = distance;
	}
}

uint64_t tpu_hash(const char *text)
{
	uint64_t hash = 0xcbf29ce484222325ULL;

	for (; *text; text++)
		hash = (hash ^ (unsigned char)*text) * 0x100000001b3ULL;
	return hash;
}

const char *tpu_plural(size_t count)
{
	return count == 1 ? "" : "s";
}
