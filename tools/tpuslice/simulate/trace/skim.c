#include "tools/tpuslice/simulate/trace/skim.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"

#define SPACE " \t\r\n"

static const char *skip_space(const char *text)
{
	return text + strspn(text, SPACE);
}

/* These two return what follows, or NULL if the text ends first. */
static const char *skip_string(const char *text)
{
	for (text++; *(text += strcspn(text, "\"\\")) == '\\' && text[1];)
		text += 2;
	return *text == '"' ? text + 1 : NULL;
}

static const char *skip_value(const char *text)
{
	size_t depth = 0;

	if (!*text || !strchr("\"[{", *text))
		return strcspn(text, ",]}" SPACE) ? text + strcspn(text, ",]}" SPACE) : NULL;
	do {
		text += strcspn(text, "\"[]{}");
		if (!*text)
			return NULL;
		if (*text == '"')
			text = skip_string(text);
		else if (strchr("[{", *text++))
			depth++;
		else
			depth--;
	} while (text && depth);
	return text;
}

bool tpu_skim_document(const char *text, struct tpu_span *value)
{
	value->start = skip_space(text);
	value->end = *value->start == '[' || *value->start == '{' ? skip_value(value->start) : NULL;
	return value->end && !*skip_space(value->end);
}

struct tpu_skim tpu_skim_start(struct tpu_span container)
{
	if (*container.start != '[' && *container.start != '{')
		return (struct tpu_skim){ .rest = container.end, .end = container.end };
	return (struct tpu_skim){ .rest = skip_space(container.start + 1),
				  .end = container.end - 1,
				  .in_object = *container.start == '{' };
}

/* Takes a value and the mark after it, which the last may lack. */
static bool take(struct tpu_skim *skim, struct tpu_span *span, char mark)
{
	*span = (struct tpu_span){ skim->rest, skip_value(skim->rest) };
	if (!span->end || span->end > skim->end)
		return false;
	skim->rest = skip_space(span->end);
	if (*skim->rest != mark)
		return mark == ',' && skim->rest == skim->end;
	skim->rest = skip_space(skim->rest + 1);
	return true;
}

bool tpu_skim_next(struct tpu_skim *skim)
{
	if (skim->rest >= skim->end)
		return false;
	skim->broken =
		(skim->in_object && !take(skim, &skim->key, ':')) || !take(skim, &skim->value, ',');
	return !skim->broken;
}

bool tpu_skim_key_is(const struct tpu_skim *skim, const char *key)
{
	size_t length = strlen(key);

	return skim->in_object && (size_t)(skim->key.end - skim->key.start) == length + 2 &&
	       memcmp(skim->key.start + 1, key, length) == 0;
}

enum tpu_status tpu_skim_parse(struct tpu_span span, struct json_object **value,
			       struct tpu_error *err)
{
	enum tpu_status status;
	char *text;

	if (span.end - span.start > TPU_MAX_SKIMMED_KIB << 10)
		return tpu_fail(err, TPU_BAD_INPUT, "larger than %d KiB", TPU_MAX_SKIMMED_KIB);
	/* json-c knows that a number has ended only by what follows it. */
	text = tpu_format("%.*s ", (int)(span.end - span.start), span.start);
	status = tpu_json_parse(text, strlen(text), value, err);
	free(text);
	return status;
}
