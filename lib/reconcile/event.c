#include "lib/reconcile/event.h"

#include <pwd.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/timestamp.h"
#include "lib/policy/recovery/story.h"

#define VERSION_FIELD "v=1"
#define KIND_FIELD "kind="
#define TIME_LENGTH (sizeof("2027-01-31T18:00:00Z") - 1)
#define MAX_NUMBER UINT32_MAX
#define KNOWN_USERS 256

#define KIND_NAME(identifier, name) name,
static const char *const kind_names[] = { TPU_EVENT_KINDS(KIND_NAME) };

#define TEXT(member) #member, sizeof(#member) - 1, offsetof(struct tpu_event, member), false
#define NUMBER(member) #member, sizeof(#member) - 1, offsetof(struct tpu_event, member), true
static const struct field {
	const char *key;
	size_t key_length;
	size_t offset;
	bool is_number;
} fields[] = {
	{ TEXT(by) },      { NUMBER(at) },    { TEXT(user) },  { TEXT(account) },
	{ TEXT(name) },    { TEXT(hosts) },   { TEXT(shape) }, { NUMBER(restart) },
	{ NUMBER(start) }, { NUMBER(ready) }, { NUMBER(end) }, { NUMBER(hung) },
	{ TEXT(cause) },   { TEXT(after) },   { TEXT(class) }, { NUMBER(chips) },
	{ NUMBER(unfit) },
};

/* For lines with no fields, as earlier releases wrote them. */
static const struct {
	const char *opening;
	enum tpu_event_kind kind;
	bool hosts_follow;
} openings[] = {
	{ "formed ", TPU_EVENT_FORM, false },  { "deformed ", TPU_EVENT_DEFORM, false },
	{ "kept ", TPU_EVENT_KEEP, false },    { "ending attempt ", TPU_EVENT_INTERRUPT, false },
	{ "drained ", TPU_EVENT_DRAIN, true }, { "set down ", TPU_EVENT_DRAIN, true },
	{ "marked ", TPU_EVENT_MARK, true },   { "resumed ", TPU_EVENT_RESUME, true },
};

const char *tpu_event_kind_name(enum tpu_event_kind kind)
{
	return kind_names[kind];
}

/* A name service can be slow, so it is asked once for each user. */
const char *tpu_user_name(uid_t user)
{
	static struct {
		uid_t user;
		char name[64];
	} known[KNOWN_USERS];
	char *name = known[user % KNOWN_USERS].name;
	const struct passwd *entry;

	if (*name && known[user % KNOWN_USERS].user == user)
		return name;
	known[user % KNOWN_USERS].user = user;
	entry = getpwuid(user);
	if (!entry || !tpu_copy(name, sizeof(known->name), entry->pw_name))
		snprintf(name, sizeof(known->name), "%u", user);
	return name;
}

struct tpu_event tpu_event_of_job(enum tpu_event_kind kind, const struct tpu_job *job,
				  const struct tpu_attempt *attempt)
{
	static struct tpu_name size;
	struct tpu_event event = { .kind = kind,
				   .job = job->id,
				   .user = tpu_user_name(job->user),
				   .account = job->account,
				   .name = job->name };

	if (!attempt)
		return event;
	size = tpu_attempt_size(attempt);
	event.shape = size.text;
	event.restart = attempt->restart_count;
	event.start = attempt->start;
	event.ready = attempt->ready;
	event.end = attempt->end;
	event.hung = attempt->hung_s;
	event.cause = tpu_cause_name(attempt->cause);
	if (attempt > job->record.history.attempts && tpu_cause_is(attempt[-1].cause, TPU_RESTARTS))
		event.after = tpu_cause_name(attempt[-1].cause);
	return event;
}

static const char *text_of(const struct tpu_event *event, const struct field *field)
{
	const char *text = field->is_number
				   ? NULL
				   : *(const char *const *)((const char *)event + field->offset);

	return text && *text ? text : NULL;
}

static int64_t number_of(const struct tpu_event *event, const struct field *field)
{
	return field->is_number ? *(const int64_t *)((const char *)event + field->offset) : 0;
}

static void append_printable(struct tpu_text *line, const char *text)
{
	char *copy = tpu_strdup(text);

	tpu_make_printable(copy);
	tpu_text_append(line, copy, strlen(copy));
	free(copy);
}

char *tpu_event_format(const struct tpu_event *event)
{
	struct tpu_text line = { 0 };

	tpu_text_printf(&line, "%s %s: ", tpu_timestamp_format(event->time).text, event->actor);
	if (event->job)
		tpu_text_printf(&line, "job %u: ", event->job);
	append_printable(&line, event->detail);
	tpu_text_printf(&line, "\t" VERSION_FIELD "\t" KIND_FIELD "%s", kind_names[event->kind]);
	for (const struct field *field = fields; field < fields + TPU_COUNT(fields); field++) {
		if (number_of(event, field)) {
			tpu_text_printf(&line, "\t%s=%lld", field->key,
					(long long)number_of(event, field));
		} else if (text_of(event, field)) {
			tpu_text_printf(&line, "\t%s=", field->key);
			append_printable(&line, text_of(event, field));
		}
	}
	tpu_text_append(&line, "\n", 1);
	return tpu_text_take(&line);
}

/* Reading the date takes longer than all the rest of a line, so the latest hour is remembered. */
static bool parse_time(const char *text, time_t *when)
{
	static char hour[] = "0000-00-00T00:00:00Z";
	static time_t hour_time;
	const size_t n_shared = strlen("2027-01-31T18:");
	const char *rest = text + n_shared;

	if (memcmp(text, hour, n_shared) != 0) {
		memcpy(hour, text, n_shared);
		if (!tpu_timestamp_parse(hour, &hour_time))
			hour_time = 0;
	}
	*when = hour_time + (rest[0] - '0') * 600L + (rest[1] - '0') * 60L + (rest[3] - '0') * 10L +
		(rest[4] - '0');
	return hour_time && rest[2] == ':' && rest[5] == 'Z';
}

/* Fields come in the table's order, so the search starts at the one that is due. */
static void parse_field(const char *text, size_t *due, struct tpu_event *event)
{
	const char *value = strchr(text, '=');
	size_t key_length = value ? (size_t)(value++ - text) : 0;

	for (size_t i = 0; i < TPU_COUNT(fields); i++) {
		const struct field *field = &fields[(*due + i) % TPU_COUNT(fields)];
		char *member = (char *)event + field->offset;
		uint64_t number;

		if (field->key_length != key_length || memcmp(text, field->key, key_length) != 0)
			continue;
		if (!field->is_number)
			*(const char **)member = value;
		else if (tpu_parse_number(value, MAX_NUMBER, &number))
			*(int64_t *)member = (int64_t)number;
		*due += i + 1;
		return;
	}
}

static void parse_fields(char *text, struct tpu_event *event)
{
	const char *kind = strsep(&text, "\t");
	size_t due = 0;

	for (size_t i = 0; kind && tpu_starts_with(kind, KIND_FIELD) && i < TPU_COUNT(kind_names);
	     i++)
		if (strcmp(kind + strlen(KIND_FIELD), kind_names[i]) == 0) {
			event->kind = i;
			break;
		}
	for (const char *field; (field = strsep(&text, "\t"));)
		parse_field(field, &due, event);
}

static void read_words(const char *words, struct tpu_event *event)
{
	static char hosts[2 * TPU_ERROR_MAX];
	const char *on = strstr(words, " on ");

	for (size_t i = 0; i < TPU_COUNT(openings); i++) {
		const char *list = NULL;

		if (!tpu_starts_with(words, openings[i].opening))
			continue;
		event->kind = openings[i].kind;
		if (openings[i].hosts_follow)
			list = words + strlen(openings[i].opening);
		else if (event->kind == TPU_EVENT_FORM && on)
			list = on + strlen(" on ");
		if (list) {
			snprintf(hosts, sizeof(hosts), "%.*s", (int)strcspn(list, ": "), list);
			event->hosts = hosts;
		}
	}
}

bool tpu_event_parse(char *line, struct tpu_event *event)
{
	char *rest = line;
	const char *version;
	char *detail;

	strsep(&rest, "\t");
	version = strsep(&rest, "\t");
	*event = (struct tpu_event){ 0 };
	if (strnlen(line, TIME_LENGTH + 1) <= TIME_LENGTH || !parse_time(line, &event->time))
		return false;
	event->actor = line + TIME_LENGTH + 1;
	detail = strchr(event->actor, ':');
	if (!detail || detail[1] != ' ')
		return false;
	*detail = '\0';
	event->detail = detail += 2;
	if (tpu_starts_with(detail, "job ")) {
		unsigned long job = strtoul(detail + strlen("job "), &detail, 10);

		if (tpu_starts_with(detail, ": ") && job <= UINT32_MAX) {
			event->job = job;
			event->detail = detail + 2;
		}
	}
	/* Of a later version's line, only the words are understood. */
	if (version && strcmp(version, VERSION_FIELD) == 0)
		parse_fields(rest, event);
	else
		read_words(event->detail, event);
	return true;
}

static void set_printable(struct json_object *object, const char *key, const char *text)
{
	char *copy = tpu_strdup(text);

	tpu_make_printable(copy);
	tpu_json_set_string(object, key, copy);
	free(copy);
}

struct json_object *tpu_event_json(const struct tpu_event *event)
{
	struct json_object *object = json_object_new_object();

	tpu_json_set_int(object, "time", event->time);
	tpu_json_set_string(object, "kind", kind_names[event->kind]);
	if (event->job)
		tpu_json_set_int(object, "job", event->job);
	if (event->start)
		tpu_json_set_int(object, "restart", event->restart);
	set_printable(object, "by", event->actor);
	for (const struct field *field = fields; field < fields + TPU_COUNT(fields); field++) {
		if (number_of(event, field))
			tpu_json_set_int(object, field->key, number_of(event, field));
		else if (text_of(event, field))
			set_printable(object, field->key, text_of(event, field));
	}
	set_printable(object, "detail", event->detail);
	return object;
}
