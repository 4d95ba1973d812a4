/* Strings: a growing buffer, bounded copies, strict numbers and spelling suggestions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/error.h"

/* Starts as { 0 }. */
struct tpu_text {
	char *data;
	size_t length;
	size_t capacity;
};

void tpu_text_append(struct tpu_text *text, const char *bytes, size_t n_bytes);
void tpu_text_printf(struct tpu_text *text, const char *format, ...) TPU_PRINTF(2);
/* Appends prefix as it is, and then word quoted for /bin/sh. */
void tpu_text_shell_word(struct tpu_text *text, const char *prefix, const char *word);
/* Appends it so that a web page shows it as text, also within an attribute. */
void tpu_text_html(struct tpu_text *text, const char *untrusted);
/* The contents so far, never NULL; valid until the next change. */
const char *tpu_text_peek(const struct tpu_text *text);
/* Hands the string to the caller, who frees it, and empties the buffer. */
char *tpu_text_take(struct tpu_text *text);
void tpu_text_clear(struct tpu_text *text);

/* A newly allocated string. */
char *tpu_format(const char *format, ...) TPU_PRINTF(1);

/* A newly allocated copy of text with every mark replaced. */
char *tpu_replace(const char *text, const char *mark, const char *replacement);

/* Always terminates. Returns false if source was cut short. */
bool tpu_copy(char *target, size_t size, const char *source);

bool tpu_starts_with(const char *text, const char *prefix);

/* Strips white space from both ends, in place, and returns the new start. */
char *tpu_trim(char *text);

/*
 * Replaces invalid UTF-8, and characters that could steer a terminal or a page, by '?'. Drops a
 * last character that was cut in two.
 */
void tpu_make_printable(char *text);

/* For "%.*s": how much of text fits in max_bytes, if it is cut between characters. */
int tpu_cut_length(const char *text, size_t max_bytes);

/* Accepts decimal digits only, up to max. */
bool tpu_parse_number(const char *text, uint64_t max, uint64_t *value);

/* Accepts a whole number, bare or with one of the units s, m, h and d, up to max_s. */
bool tpu_parse_seconds(const char *text, uint32_t max_s, uint32_t *seconds);

/* Accepts yes/no, true/false, on/off and 1/0, in any case. */
bool tpu_parse_bool(const char *text, bool *value);

/* Finds the likeliest meaning of a misspelt word: set typed, offer each known word, read best. */
struct tpu_suggestion {
	const char *typed;
	const char *best; /* NULL if nothing offered was close */
	size_t distance;
};

void tpu_suggestion_offer(struct tpu_suggestion *suggestion, const char *known);

/* FNV-1a. Stored names derive from it, so it never changes. */
uint64_t tpu_hash(const char *text);

/* "" for one, else "s". */
const char *tpu_plural(size_t count);
