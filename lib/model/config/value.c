#include "lib/model/config/value.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/timestamp.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/model/request/request.h"

#define refuse(err, ...) tpu_fail((err), TPU_BAD_INPUT, __VA_ARGS__)

enum tpu_status tpu_value_text(const struct tpu_setting *setting, const char *text, void *field,
			       struct tpu_error *err)
{
	char *copy = tpu_strdup(text);

	tpu_make_printable(copy);
	if (strcmp(copy, text) != 0) {
		free(copy);
		return refuse(err, "it holds a control character, or is not UTF-8");
	}
	tpu_value_clear(setting, field);
	*(char **)field = copy;
	return TPU_OK;
}

static bool is_word(const char *text, const char *punctuation)
{
	if (!isalnum((unsigned char)*text))
		return false;
	for (; *text; text++)
		if (!isascii(*text) ||
		    (!isalnum((unsigned char)*text) && !strchr(punctuation, *text)))
			return false;
	return true;
}

enum tpu_status tpu_value_name(const struct tpu_setting *setting, const char *text, void *field,
			       struct tpu_error *err)
{
	struct tpu_names names;
	enum tpu_status status;

	if (!is_word(text, "-_."))
		return refuse(err, "a name starts with a letter or digit, and goes on with those, "
				   "'-', '_' and '.'");
	status = tpu_hostlist_expand(text, 1, &names, err);
	tpu_names_clear(&names);
	return status == TPU_OK ? tpu_value_text(setting, text, field, err) : status;
}

enum tpu_status tpu_value_project(const struct tpu_setting *setting, const char *text, void *field,
				  struct tpu_error *err)
{
	if (!is_word(text, "-_.:"))
		return refuse(err, "give a project's id, such as my-project-123, not its name");
	return tpu_value_text(setting, text, field, err);
}

enum tpu_status tpu_value_path(const struct tpu_setting *setting, const char *text, void *field,
			       struct tpu_error *err)
{
	if (*text != '/')
		return refuse(err, "give a full path, starting with /");
	return tpu_value_text(setting, text, field, err);
}

enum tpu_status tpu_value_storage(const struct tpu_setting *setting, const char *text, void *field,
				  struct tpu_error *err)
{
	if (*text != '/' && !(tpu_starts_with(text, "gs://") && text[strlen("gs://")]))
		return refuse(err, "give a full path, or gs://BUCKET/PREFIX");
	return tpu_value_text(setting, text, field, err);
}

enum tpu_status tpu_value_url(const struct tpu_setting *setting, const char *text, void *field,
			      struct tpu_error *err)
{
	const char *host = tpu_starts_with(text, "https://")  ? text + strlen("https://")
			   : tpu_starts_with(text, "http://") ? text + strlen("http://")
							      : "";
	enum tpu_status status;

	if (!*host || *host == '/' || strchr(text, ' '))
		return refuse(err, "give a URL, such as https://HOST/PATH");
	status = tpu_value_text(setting, text, field, err);
	if (status != TPU_OK)
		return status;
	/* Paths are appended to it. */
	for (char *end = strchr(*(char **)field, '\0') - 1; *end == '/'; end--)
		*end = '\0';
	return TPU_OK;
}

enum tpu_status tpu_value_number(const struct tpu_setting *setting, const char *text, void *field,
				 struct tpu_error *err)
{
	uint64_t number;

	if (!tpu_parse_number(text, setting->max, &number) || number < setting->min)
		return refuse(err, "give a whole number from %u to %u", setting->min, setting->max);
	*(uint32_t *)field = (uint32_t)number;
	return TPU_OK;
}

enum tpu_status tpu_value_percent(const struct tpu_setting *setting, const char *text, void *field,
				  struct tpu_error *err)
{
	char *suffix;
	uint64_t number = strtoull(text, &suffix, 10);

	(void)setting;
	if (!isdigit((unsigned char)*text) || (*suffix && strcmp(suffix, "%") != 0) || !number ||
	    number > 100)
		return refuse(err, "give a whole percentage, from 1%% to 100%%");
	*(uint32_t *)field = (uint32_t)number;
	return TPU_OK;
}

enum tpu_status tpu_value_seconds(const struct tpu_setting *setting, const char *text, void *field,
				  struct tpu_error *err)
{
	uint32_t seconds = 0;

	/* Where the default is to have none, the word for it is accepted too. */
	if ((tpu_parse_seconds(text, setting->max, &seconds) ||
	     (!setting->initial && strcasecmp(text, "none") == 0)) &&
	    seconds >= setting->min) {
		*(uint32_t *)field = seconds;
		return TPU_OK;
	}
	return refuse(err, "give seconds from %u to %u, or a whole number with a unit, such as 5m",
		      setting->min, setting->max);
}

/* Clears known, which lists what the word could have been. */
static enum tpu_status refuse_word(const struct tpu_suggestion *suggestion, struct tpu_text *known,
				   struct tpu_error *err)
{
	if (suggestion->best)
		tpu_text_printf(known, " (did you mean %s?)", suggestion->best);
	tpu_error_set(err, TPU_BAD_INPUT, "give one of %s", tpu_text_peek(known));
	tpu_text_clear(known);
	return TPU_BAD_INPUT;
}

static void offer_word(struct tpu_suggestion *suggestion, struct tpu_text *known, const char *word)
{
	tpu_suggestion_offer(suggestion, word);
	tpu_text_printf(known, "%s%s", known->length ? ", " : "", word);
}

enum tpu_status tpu_value_choice(const struct tpu_setting *setting, const char *text, void *field,
				 struct tpu_error *err)
{
	struct tpu_suggestion suggestion = { .typed = text };
	struct tpu_text known = { 0 };

	for (unsigned int i = 0; i <= setting->max; i++) {
		if (setting->words[i] && strcasecmp(text, setting->words[i]) == 0) {
			memcpy(field, &i, sizeof(i));
			return TPU_OK;
		}
	}
	for (unsigned int i = 0; i <= setting->max; i++)
		if (setting->words[i])
			offer_word(&suggestion, &known, setting->words[i]);
	return refuse_word(&suggestion, &known, err);
}

enum tpu_status tpu_value_generation(const struct tpu_setting *setting, const char *text,
				     void *field, struct tpu_error *err)
{
	const struct tpu_generation *generation = tpu_generation_find(text);
	struct tpu_suggestion suggestion = { .typed = text };
	struct tpu_text known = { 0 };

	(void)setting;
	if (generation) {
		*(const struct tpu_generation **)field = generation;
		return TPU_OK;
	}
	for (size_t i = 0; (generation = tpu_generation_at(i)); i++)
		offer_word(&suggestion, &known, generation->name);
	refuse_word(&suggestion, &known, err);
	return refuse(err, "%s, or define it on an earlier line", err->text);
}

enum tpu_status tpu_value_bool(const struct tpu_setting *setting, const char *text, void *field,
			       struct tpu_error *err)
{
	(void)setting;
	return tpu_parse_bool(text, field) ? TPU_OK : refuse(err, "give yes or no");
}

enum tpu_status tpu_value_time(const struct tpu_setting *setting, const char *text, void *field,
			       struct tpu_error *err)
{
	(void)setting;
	if (!tpu_timestamp_parse(text, field))
		return refuse(err, "give a date and time with its zone, such as "
				   "2027-01-31T18:00:00Z or 2027-01-31T10:00:00-08:00");
	return TPU_OK;
}

enum tpu_status tpu_value_shape(const struct tpu_setting *setting, const char *text, void *field,
				struct tpu_error *err)
{
	(void)setting;
	return tpu_shape_parse(text, field, err);
}

enum tpu_status tpu_value_fallback(const struct tpu_setting *setting, const char *text, void *field,
				   struct tpu_error *err)
{
	(void)setting;
	return tpu_fallback_parse(text, field, err);
}

void tpu_value_clear(const struct tpu_setting *setting, void *field)
{
	static tpu_value_parser *const allocating[] = {
		tpu_value_text, tpu_value_name, tpu_value_project,
		tpu_value_path, tpu_value_url,  tpu_value_storage,
	};

	for (size_t i = 0; i < TPU_COUNT(allocating); i++) {
		if (setting->parse == allocating[i]) {
			free(*(char **)field);
			*(char **)field = NULL;
		}
	}
}
