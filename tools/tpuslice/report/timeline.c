#include "tools/tpuslice/report/timeline.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/array.h"
#include "lib/model/record/heartbeat.h"
#include "lib/reconcile/event_files.h"

/* Time enough for the lines about a moment to be written, and for a census to come. */
#define MARGIN_S (TPU_CENSUS_INTERVAL_S + 3600)
#define MAX_CHIPS (TPU_MAX_CUBES * TPU_CUBE_HOSTS * 8)

struct reading {
	struct tpu_report *report;
	struct tpu_timeline timeline;
	size_t attempts_capacity;
	size_t changes_capacity;
	size_t offences_capacity;
	struct tpu_index attempts; /* by job and restart */
	struct tpu_index offences;
	size_t n_open;
	time_t last_watched;
};

static uint32_t row_of(struct tpu_report *report, const struct tpu_event *event, const char *cause)
{
	uint32_t keys[TPU_KEYS] = {
		[TPU_BY_ACCOUNT] = tpu_words_add(&report->words, event->account),
		[TPU_BY_USER] = tpu_words_add(&report->words, event->user),
		[TPU_BY_SHAPE] = tpu_words_add(&report->words, event->shape),
		[TPU_BY_CAUSE] = tpu_words_add(&report->words, cause),
	};

	if (report->by_job && event->job) {
		char id[sizeof("4294967295")];

		snprintf(id, sizeof(id), "%u", event->job);
		keys[TPU_BY_JOB] = tpu_words_add(&report->words, id);
		keys[TPU_BY_NAME] = tpu_words_add(&report->words, event->name);
	}
	return tpu_rows_find(&report->rows, keys);
}

/* NULL for one that is new, and starts too late to matter. Slurm gives out ids again. */
static struct tpu_past_attempt *find_attempt(struct reading *reading, const struct tpu_event *event)
{
	struct tpu_timeline *timeline = &reading->timeline;
	uint64_t key = tpu_key_mix(event->job, event->restart);
	uint32_t number = tpu_index_get(&reading->attempts, key);
	uint32_t before;

	if (number && timeline->attempts && timeline->attempts[number - 1].start == event->start)
		return &timeline->attempts[number - 1];
	if (event->start > reading->report->until + MARGIN_S)
		return NULL;
	tpu_array_reserve(&timeline->attempts, &reading->attempts_capacity,
			  timeline->n_attempts + 1);
	timeline->attempts[timeline->n_attempts] = (struct tpu_past_attempt){
		.start = event->start,
		.row = row_of(reading->report, event, "running"),
	};
	number = *tpu_index_at(&reading->attempts, key) = ++timeline->n_attempts;
	before = event->restart ? tpu_index_get(&reading->attempts,
						tpu_key_mix(event->job, event->restart - 1))
				: 0;
	if (before)
		timeline->attempts[before - 1].next = number;
	reading->n_open++;
	return &timeline->attempts[number - 1];
}

/* The watcher names all of an attempt's hosts; the prolog and the epilog those of one slice. */
static void take_hosts(struct tpu_timeline *timeline, const struct tpu_event *event,
		       struct tpu_past_attempt *attempt)
{
	bool is_released = event->kind == TPU_EVENT_DEFORM || event->kind == TPU_EVENT_KEEP;

	if (!event->hosts || attempt->has_all_hosts || (is_released && attempt->has_formed_hosts))
		return;
	attempt->has_formed_hosts |= event->kind == TPU_EVENT_FORM;
	attempt->has_all_hosts = !is_released && event->kind != TPU_EVENT_FORM;
	attempt->hosts = tpu_host_ids_add(&timeline->ids, event->hosts,
					  attempt->has_all_hosts ? 0 : attempt->hosts);
}

static void take_attempt(struct reading *reading, const struct tpu_event *event)
{
	struct tpu_past_attempt *attempt = find_attempt(reading, event);
	bool has_end;

	if (!attempt)
		return;
	/* The epilog may have read the record before the verdict that the watcher has told of. */
	has_end = event->end && (!attempt->end || event->kind == TPU_EVENT_END);
	take_hosts(&reading->timeline, event, attempt);
	attempt->seen = event->time;
	attempt->after = tpu_words_add(&reading->report->words, event->after);
	if (event->ready || has_end)
		attempt->ready = event->ready;
	else if (event->kind == TPU_EVENT_FORM && !attempt->end)
		attempt->ready = event->time;
	if (event->kind == TPU_EVENT_DEFORM)
		attempt->deformed = MAX(attempt->deformed, event->time);
	if (!has_end)
		return;
	reading->n_open -= !attempt->end;
	attempt->end = event->end;
	attempt->hung_s = event->hung;
	attempt->row = row_of(reading->report, event, event->cause);
	attempt->is_interrupted =
		event->cause && tpu_cause_is(tpu_cause_find(event->cause), TPU_RESTARTS);
}

/* One that came before the period still costs within it. */
static uint32_t take_fault(struct reading *reading, const struct tpu_event *event)
{
	struct tpu_report *report = reading->report;
	uint32_t hosts = tpu_words_add(&report->words, event->hosts);
	uint32_t cause = tpu_words_add(&report->words, event->cause);
	uint32_t *number = tpu_index_at(&reading->offences, tpu_key_mix(hosts, cause));
	time_t when = tpu_event_moment(event);

	if (!*number) {
		tpu_array_reserve(&report->offences, &reading->offences_capacity,
				  report->n_offences + 1);
		report->offences[report->n_offences] =
			(struct tpu_offence){ hosts, .cause = cause };
		*number = ++report->n_offences;
	}
	if (when <= report->until) {
		const char *reason = strstr(event->detail, ": ");

		report->offences[*number - 1].latest = when;
		report->offences[*number - 1].detail =
			tpu_words_add(&report->words, reason ? reason + 2 : event->detail);
	}
	return *number - 1;
}

static void take_change(struct reading *reading, const struct tpu_event *event)
{
	struct tpu_timeline *timeline = &reading->timeline;
	struct tpu_host_change change = {
		.at = tpu_event_moment(event),
		.kind = event->kind,
		.class = MAX(tpu_class_find(event->class), TPU_CLASS_IDLE),
		.chips = MIN(event->chips, event->kind == TPU_EVENT_CENSUS ? MAX_CHIPS : UINT8_MAX),
		.hosts = tpu_host_ids_add(&timeline->ids, event->hosts, 0),
		.row = event->kind == TPU_EVENT_FAULT
			       ? take_fault(reading, event)
			       : row_of(reading->report, event, event->cause),
	};

	if (event->kind == TPU_EVENT_CENSUS &&
	    (!timeline->first_census || change.at < timeline->first_census))
		timeline->first_census = change.at;
	tpu_array_reserve(&timeline->changes, &reading->changes_capacity, timeline->n_changes + 1);
	timeline->changes[timeline->n_changes++] = change;
	reading->last_watched = MAX(reading->last_watched, event->time);
}

static enum tpu_status read_log(struct reading *reading, const char *directory, time_t from,
				struct tpu_error *err)
{
	struct tpu_event_reader reader;
	struct tpu_event event;
	enum tpu_status status = tpu_event_reader_open(&reader, directory, from, err);

	while (status == TPU_OK && tpu_event_reader_next(&reader, &event)) {
		if (event.kind == TPU_EVENT_CENSUS || event.kind == TPU_EVENT_STATE ||
		    event.kind == TPU_EVENT_GAP || event.kind == TPU_EVENT_FAULT)
			take_change(reading, &event);
		else if (event.start)
			take_attempt(reading, &event);
		if (event.kind == TPU_EVENT_CENSUS &&
		    event.time > reading->report->until + MARGIN_S && !reading->n_open)
			break;
	}
	if (status == TPU_OK && reader.error.code)
		status = tpu_fail(err, TPU_IO, "%s", reader.error.text);
	tpu_event_reader_close(&reader);
	return status;
}

/* A watcher that has stopped could not say so. */
static void take_last_gap(struct reading *reading, const char *directory)
{
	struct tpu_heartbeat beat;

	if (tpu_heartbeat_load(directory, &beat, NULL) != TPU_OK)
		beat = (struct tpu_heartbeat){ 0 };
	if (!tpu_heartbeat_is_fresh(&beat, time(NULL)))
		take_change(reading, &(struct tpu_event){ MAX(beat.time, reading->last_watched),
							  .kind = TPU_EVENT_GAP });
}

int tpu_offence_compare(const void *left, const void *right)
{
	const struct tpu_offence *a = left, *b = right;
	int order = TPU_ORDER(b->n_faults, a->n_faults);

	order = order ? order
		      : TPU_ORDER(b->job_chip_s + b->broken_chip_s,
				  a->job_chip_s + a->broken_chip_s);
	return order ? order : TPU_ORDER(b->latest, a->latest);
}

static void sort_offences(struct tpu_report *report)
{
	if (report->n_offences)
		qsort(report->offences, report->n_offences, sizeof(*report->offences),
		      tpu_offence_compare);
	while (report->n_offences && !report->offences[report->n_offences - 1].n_faults &&
	       !report->offences[report->n_offences - 1].broken_chip_s)
		report->n_offences--;
}

enum tpu_status tpu_report_load(struct tpu_report *report, const char *directory,
				struct tpu_error *err)
{
	struct reading reading = { .report = report };
	struct tpu_timeline *timeline = &reading.timeline;
	bool ends_now = report->until >= time(NULL) - 1;
	enum tpu_status status = read_log(&reading, directory, report->since - MARGIN_S, err);

	/* The watcher has been down for long. What is read twice changes nothing but faults. */
	if (status == TPU_OK && !timeline->first_census) {
		timeline->n_changes = 0;
		status = read_log(&reading, directory, 0, err);
	}
	tpu_index_clear(&reading.attempts);
	tpu_index_clear(&reading.offences);
	if (status == TPU_OK && !timeline->first_census)
		status = tpu_fail(err, TPU_NOT_FOUND,
				  "no watcher has counted the hosts yet; start tpuslice-watch");
	if (status == TPU_OK) {
		if (report->starts_with_record)
			report->since =
				MIN(MAX(report->since, timeline->first_census), report->until);
		report->ends_now = ends_now;
		take_last_gap(&reading, directory);
		tpu_timeline_sweep(timeline, report);
		sort_offences(report);
	}
	tpu_host_ids_clear(&timeline->ids);
	free(timeline->attempts);
	free(timeline->changes);
	return status;
}
