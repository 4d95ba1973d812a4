#include "lib/model/record/envelope.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"

#define VERSION_KEY "v"

struct member {
	size_t start; /* of its key */
	size_t end;
	bool passed_damage;
};

static size_t skip_space(const char *text, size_t at)
{
	while (isspace((unsigned char)text[at]))
		at++;
	return at;
}

static size_t skip_space_back(const char *text, size_t at)
{
	while (at > 0 && isspace((unsigned char)text[at - 1]))
		at--;
	return at;
}

/* The object at the start of text, whatever follows it. */
static struct json_object *parse_prefix(const char *text, size_t *length)
{
	struct json_tokener *tokener = tpu_allocated(json_tokener_new());
	struct json_object *value;

	/* Unless strict, json-c reads a comment after the object, and counts the terminator. */
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_ALLOW_TRAILING_CHARS);
	value = json_tokener_parse_ex(tokener, text, -1);
	*length = skip_space_back(text, json_tokener_get_parse_end(tokener));
	json_tokener_free(tokener);
	return value;
}

/* A member of our name with no version is the site's. */
static struct json_object *find_record(const char *field, struct member *member)
{
	for (const char *key = field; (key = strstr(key, TPU_RECORD_KEY)); key++) {
		size_t colon = skip_space(field, (size_t)(key - field) + strlen(TPU_RECORD_KEY));
		size_t brace = field[colon] == ':' ? skip_space(field, colon + 1) : colon;
		struct json_object *body;
		size_t length = 0;

		if (field[colon] != ':' || field[brace] != '{')
			continue;
		body = parse_prefix(field + brace, &length);
		if (tpu_json_member(body, VERSION_KEY, json_type_int)) {
			member->start = (size_t)(key - field);
			member->end = brace + length;
			return body;
		}
		member->passed_damage |= !body;
		json_object_put(body);
	}
	return NULL;
}

enum tpu_status tpu_envelope_open(const char *field, int version, struct json_object **body,
				  struct tpu_error *err)
{
	struct member member = { 0 };
	int64_t found;

	*body = field ? find_record(field, &member) : NULL;
	if (!*body && member.passed_damage)
		return tpu_fail(err, TPU_BAD_INPUT, "the tpuslice record is not valid JSON");
	if (!*body)
		return tpu_fail(err, TPU_NOT_FOUND, "there is no tpuslice record");
	found = tpu_json_int(*body, VERSION_KEY, 0);
	if (found == version)
		return TPU_OK;
	json_object_put(*body);
	*body = NULL;
	return tpu_fail(err, TPU_BAD_INPUT,
			"the tpuslice record has version %lld, but this release reads version %d",
			(long long)found, version);
}

struct json_object *tpu_envelope_body(int version)
{
	struct json_object *body = json_object_new_object();

	tpu_json_set_int(body, VERSION_KEY, version);
	return body;
}

/* Takes along the comma, or the braces and the space, that were added with the member. */
static void cut(char *field, struct member member)
{
	size_t before = skip_space_back(field, member.start);
	size_t after = skip_space(field, member.end);

	if (before > 0 && field[before - 1] == ',') {
		member.start = before - 1;
	} else if (field[after] == ',') {
		member.end = after + 1;
	} else if (before > 0 && field[before - 1] == '{' && field[after] == '}') {
		member.start = before - 1 - (before > 1 && field[before - 2] == ' ');
		member.end = after + 1;
	}
	memmove(field + member.start, field + member.end, strlen(field + member.end) + 1);
}

static char *add(const char *site, const char *body)
{
	size_t length = skip_space_back(site, strlen(site));
	struct json_object *value = NULL;
	char *field;

	if (length && tpu_json_parse(site, length, &value, NULL) == TPU_OK &&
	    json_object_is_type(value, json_type_object))
		field = tpu_format("%.*s%s" TPU_RECORD_KEY ":%s%s", (int)length - 1, site,
				   json_object_object_length(value) ? "," : "", body,
				   site + length - 1);
	else
		field = tpu_format("%s%s{" TPU_RECORD_KEY ":%s}", site, *site ? " " : "", body);
	json_object_put(value);
	return field;
}

char *tpu_envelope_seal(const char *field, struct json_object *body)
{
	char *site = tpu_format("%s", field ? field : "");
	struct member member = { 0 };
	struct json_object *old;
	const char *text;
	char *sealed;

	while ((old = find_record(site, &member))) {
		json_object_put(old);
		cut(site, member);
	}
	if (!body)
		return site;
	text = tpu_json_text(body);
	sealed = add(site, text);
	free(site);
	return sealed;
}
