#include "tools/tpuslice/simulate/trace/faults.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/array.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "tools/tpuslice/simulate/trace/csv.h"
#include "tools/tpuslice/simulate/trace/skim.h"

#define MAX_DAYS 1e5

enum field {
	NODE,
	TIME,
	TYPE,
	N_FIELDS
};

static const struct tpu_column columns[N_FIELDS] = {
	[NODE] = { .names = { "node_id", "node", "host" } },
	[TIME] = { .names = { "event_time" } },
	[TYPE] = { .names = { "event_type" } },
};

struct event {
	char *node;
	time_t time;
	bool ends;
};

struct events {
	struct event *at;
	size_t count;
	size_t capacity;
};

static enum tpu_status read_event(const struct tpu_row *row, void *context, struct tpu_error *err)
{
	struct events *events = context;
	struct event event = { .ends = tpu_same_word(row->cells[TYPE], "fault_end") };
	double days;

	if (tpu_row_number(row, TIME, MAX_DAYS, &days, err) != TPU_OK)
		return tpu_fail(err, err->code, "%s; it counts days", err->text);
	if (!event.ends && !tpu_same_word(row->cells[TYPE], "fault_start"))
		return tpu_fail(err, TPU_BAD_INPUT,
				"event_type '%.40s' is neither fault_start nor fault_end",
				row->cells[TYPE]);
	event.time = llround(days * TPU_DAY_S);
	tpu_array_reserve(&events->at, &events->capacity, events->count + 1);
	event.node = tpu_strdup(row->cells[NODE]);
	events->at[events->count++] = event;
	return TPU_OK;
}

static const char *find_member(struct json_object *object, const char *name)
{
	if (!json_object_is_type(object, json_type_object))
		return NULL;
	json_object_object_foreach(object, key, value) {
		if (tpu_same_word(key, name))
			return json_object_get_string(value);
	}
	return NULL;
}

static enum tpu_status read_json_event(struct json_object *object, struct events *events,
				       struct tpu_error *err)
{
	struct tpu_row row = { .columns = columns };

	for (size_t i = 0; i < N_FIELDS; i++) {
		row.cells[i] = find_member(object, columns[i].names[0]);
		if (!row.cells[i])
			return tpu_fail(err, TPU_BAD_INPUT, "no value for %s", columns[i].names[0]);
	}
	return read_event(&row, events, err);
}

/* Of a text that is small enough, json-c says what is wrong and where. */
static enum tpu_status check_syntax(const char *text, struct tpu_error *err)
{
	size_t length = strlen(text);
	struct json_object *value = NULL;

	if (length <= TPU_MAX_SKIMMED_KIB << 10 &&
	    tpu_json_parse(text, length, &value, err) != TPU_OK)
		return err->code;
	json_object_put(value);
	return TPU_OK;
}

static enum tpu_status read_json(const char *text, struct events *events, struct tpu_error *err)
{
	struct tpu_span list;
	struct tpu_skim skim;

	if (check_syntax(text, err) != TPU_OK)
		return err->code;
	if (!tpu_skim_document(text, &list) || *list.start != '[')
		return tpu_fail(err, TPU_BAD_INPUT,
				"the JSON is not a list of events, or is cut short");
	skim = tpu_skim_start(list);
	for (size_t number = 1; tpu_skim_next(&skim); number++) {
		struct json_object *event = NULL;
		enum tpu_status status = tpu_skim_parse(skim.value, &event, err);

		if (status == TPU_OK)
			status = read_json_event(event, events, err);
		json_object_put(event);
		if (status != TPU_OK)
			return tpu_error_prefix(err, "event %zu", number);
	}
	return skim.broken ? tpu_fail(err, TPU_BAD_INPUT, "the list of events is not JSON")
			   : TPU_OK;
}

static enum tpu_status read_text(const char *name, char *text, void *events, struct tpu_error *err)
{
	char first = text[strspn(text, " \t\r\n")];

	if (first == '[' || first == '{' || strcasestr(basename(name), ".json"))
		return read_json(text, events, err);
	return tpu_csv_read(text, columns, N_FIELDS, read_event, events, err);
}

/* At one moment starts come first, so that a fault of no length is still a fault. */
static int compare_events(const void *first, const void *second)
{
	const struct event *a = first;
	const struct event *b = second;
	int by_node = strcasecmp(a->node, b->node);

	if (by_node)
		return by_node;
	return a->time != b->time ? TPU_ORDER(a->time, b->time) : a->ends - b->ends;
}

/* Makes times count from the start of the first day, and returns the end of the last. */
static time_t count_from_first_day(struct events *events)
{
	time_t first = events->at[0].time;
	time_t last = first;

	for (size_t i = 1; i < events->count; i++) {
		first = events->at[i].time < first ? events->at[i].time : first;
		last = events->at[i].time > last ? events->at[i].time : last;
	}
	first -= first % TPU_DAY_S;
	for (size_t i = 0; i < events->count; i++)
		events->at[i].time -= first;
	return ((last - first) / TPU_DAY_S + 1) * TPU_DAY_S;
}

static void pair_events(const struct events *events, struct tpu_fault_trace *trace)
{
	size_t n_outages = 0;
	size_t n_open = 0;

	for (size_t i = 0; i < events->count; i++) {
		const struct event *event = &events->at[i];
		bool new_node = !i || strcasecmp(event->node, event[-1].node) != 0;

		if (new_node) {
			trace->first_outage[trace->n_nodes++] = n_outages;
			n_open = event->ends;
			if (event->ends)
				trace->outages[n_outages++].start = 0;
		}
		if (!event->ends && !n_open++)
			trace->outages[n_outages++] =
				(struct tpu_outage){ event->time, trace->span_s };
		else if (event->ends && n_open && !--n_open)
			trace->outages[n_outages - 1].end = event->time;
	}
	trace->first_outage[trace->n_nodes] = n_outages;
}

static void build_trace(struct events *events, struct tpu_fault_trace *trace)
{
	*trace = (struct tpu_fault_trace){
		.outages = tpu_alloc(events->count, sizeof(*trace->outages)),
		.first_outage = tpu_alloc(events->count + 1, sizeof(*trace->first_outage)),
		.span_s = count_from_first_day(events),
	};
	qsort(events->at, events->count, sizeof(*events->at), compare_events);
	pair_events(events, trace);
}

enum tpu_status tpu_fault_trace_read(struct tpu_fault_trace *trace, const char *path,
				     struct tpu_error *err)
{
	struct events events = { 0 };
	enum tpu_status status = tpu_source_read(path, read_text, &events, err);

	if (status == TPU_OK && !events.count)
		status = tpu_fail(err, TPU_BAD_INPUT, "%s: no events", path);
	if (status == TPU_OK) {
		build_trace(&events, trace);
		status = TPU_OK;
	}
	for (size_t i = 0; i < events.count; i++)
		free(events.at[i].node);
	free(events.at);
	return status;
}

void tpu_fault_trace_clear(struct tpu_fault_trace *trace)
{
	free(trace->outages);
	free(trace->first_outage);
	*trace = (struct tpu_fault_trace){ 0 };
}
