#include "tools/sandbox/emulator/base/journal.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "tools/sandbox/emulator/base/clock.h"
#include "tools/sandbox/emulator/base/values.h"

enum {
	MAX_ENTRIES = 50000,
	FOLLOW_SECONDS = 1,
	AWAIT_SECONDS = 60,
};

static json_object *events;
static json_object *violations;
static int64_t n_requests;
static int64_t n_refused_reads;
static int64_t n_events;
static int64_t n_followed = INT64_MAX;

static json_object *entries(json_object **list)
{
	if (!*list)
		*list = json_object_new_array();
	if (tpu_json_length(*list) == MAX_ENTRIES)
		json_object_array_del_idx(*list, 0, MAX_ENTRIES / 2);
	return *list;
}

void journal_event(const char *kind, json_object *event)
{
	json_object_object_add(event, "kind", text(kind));
	json_object_object_add(event, "time", json_object_new_double(clock_now()));
	json_object_array_add(entries(&events), event);
	n_events++;
	clock_wake();
}

void journal_violation(const char *format, ...)
{
	char message[512];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	json_object_array_add(entries(&violations), text(message));
}

void journal_count_request(void)
{
	n_requests++;
}

void journal_count_refused_read(void)
{
	n_refused_reads++;
}

json_object *journal_report(void)
{
	return OBJECT({ "events", json_object_get(entries(&events)) },
		      { "violations", json_object_get(entries(&violations)) },
		      { "requests", json_object_new_int64(n_requests) },
		      { "refused_reads", json_object_new_int64(n_refused_reads) });
}

json_object *journal_follow(int64_t n_seen)
{
	double deadline = clock_now() + FOLLOW_SECONDS;
	json_object *news = json_object_new_array();
	int64_t n_dropped;

	n_followed = n_seen;
	clock_wake();
	while (n_events <= n_seen && clock_wait(deadline))
		continue;
	n_dropped = n_events - (int64_t)tpu_json_length(events);
	for (int64_t i = MAX(n_seen, n_dropped); i < n_events; i++)
		json_object_array_add(
			news, json_object_get(json_object_array_get_idx(events, i - n_dropped)));
	return OBJECT({ "events", news }, { "next", json_object_new_int64(n_events) });
}

void journal_await_follower(void)
{
	double deadline = clock_now() + AWAIT_SECONDS;
	int64_t n_wanted = n_events;

	while (n_followed < n_wanted && clock_wait(deadline))
		continue;
}
