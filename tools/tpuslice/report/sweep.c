/*
 * Goes through the timeline in order, host by host. A second belongs to the attempt that had the
 * host, and otherwise to the class that the watcher last gave it. So none counts twice, and none is
 * made up to reach the total.
 */
#include <string.h>
#include <sys/param.h>

#include "lib/base/array.h"
#include "tools/tpuslice/report/timeline.h"

/* A fault and the end of the attempt that it broke are noticed at most this far apart. */
#define BLAME_S 300

struct host {
	uint32_t counted; /* until then */
	uint32_t chips;   /* 0 while it is not in the inventory */
	enum tpu_class class;
	uint32_t row;
	uint32_t offence;                    /* plus one, until it is back */
	const struct tpu_host_change *fault; /* the latest that counts */
	struct tpu_past_attempt *attempt;    /* the latest */
	/* That attempt's rows. */
	uint32_t forming_row;
	uint32_t deforming_row;
};

struct sweep {
	struct tpu_timeline *timeline;
	struct tpu_report *report;
	struct host *hosts;
	uint32_t unwatched_row;
	uint32_t deforming;   /* a word */
	uint32_t first_start; /* likewise */
	uint32_t census_time;
	uint32_t census_chips;
};

static int64_t overlap(const struct tpu_report *report, time_t from, time_t until)
{
	return MAX(0, MIN(until, report->until) - MAX(from, report->since));
}

/* So that no moment is in two periods. The present second is in the one that ends now. */
static bool is_within(const struct tpu_report *report, time_t when)
{
	return when >= report->since &&
	       (when < report->until || (when == report->until && report->ends_now));
}

/* Counts the host's time up to until, if it has not come so far. */
static void count(struct sweep *sweep, struct host *host, uint32_t until, enum tpu_class class,
		  uint32_t row)
{
	struct tpu_report *report = sweep->report;
	time_t from = MAX(host->counted, report->since);
	time_t end = MIN(until, report->until);

	host->counted = MAX(host->counted, until);
	if (end <= from)
		return;
	report->rows.items[row].chip_s[class] += host->chips * (end - from);
	if (class == TPU_CLASS_BROKEN && host->offence)
		report->offences[host->offence - 1].broken_chip_s += host->chips * (end - from);
	for (time_t bin = (from - report->since) / report->bin_s; from < end; bin++) {
		time_t next = MIN(end, report->since + (bin + 1) * report->bin_s);

		report->bins[bin][class] += host->chips * (next - from);
		from = next;
	}
}

static void advance(struct sweep *sweep, struct host *host, uint32_t now)
{
	const struct tpu_past_attempt *attempt = host->attempt;

	if (attempt && host->counted < attempt->end) {
		uint32_t end = MIN(now, attempt->end);

		count(sweep, host, attempt->ready ? MIN(end, attempt->ready) : end,
		      attempt->after ? TPU_CLASS_RESTARTING : TPU_CLASS_FORMING, host->forming_row);
		count(sweep, host, MIN(end, attempt->end - MIN(attempt->hung_s, attempt->end)),
		      TPU_CLASS_COMPUTING, attempt->row);
		count(sweep, host, end, TPU_CLASS_HUNG, attempt->row);
	}
	if (attempt && host->class != TPU_CLASS_BROKEN && host->class != TPU_CLASS_MAINTENANCE)
		count(sweep, host, MIN(now, attempt->deformed), TPU_CLASS_KEPT,
		      host->deforming_row);
	count(sweep, host, now, host->class, host->row);
}

static uint32_t row_with_cause(struct tpu_rows *rows, uint32_t row, uint32_t cause)
{
	uint32_t keys[TPU_KEYS];

	memcpy(keys, rows->items[row].keys, sizeof(keys));
	keys[TPU_BY_CAUSE] = cause;
	return tpu_rows_find(rows, keys);
}

/* Through any attempts that never ran. */
static time_t next_ready(const struct tpu_timeline *timeline,
			 const struct tpu_past_attempt *attempt)
{
	while (attempt->next) {
		attempt = &timeline->attempts[attempt->next - 1];
		if (attempt->ready)
			return attempt->ready;
	}
	return attempt->end;
}

static void charge(struct sweep *sweep, struct tpu_past_attempt *attempt,
		   const struct tpu_host_change *fault)
{
	struct tpu_offence *offence = &sweep->report->offences[fault->row];
	const struct tpu_host_run *runs = sweep->timeline->ids.runs;
	int64_t lost_s;

	if (!attempt || !attempt->is_interrupted || attempt->is_charged ||
	    labs((long)attempt->end - (long)fault->at) > BLAME_S)
		return;
	attempt->is_charged = true;
	offence->n_jobs++;
	lost_s = overlap(sweep->report, attempt->end, next_ready(sweep->timeline, attempt));
	for (uint32_t run = attempt->hosts; run; run = runs[run].next)
		offence->job_chip_s +=
			lost_s * runs[run].count * sweep->hosts[runs[run].first_id].chips;
}

static void start_attempt(struct sweep *sweep, struct tpu_past_attempt *attempt)
{
	struct tpu_report *report = sweep->report;
	const struct tpu_host_run *runs = sweep->timeline->ids.runs;
	uint32_t forming_row = attempt->row;
	uint32_t deforming_row = row_with_cause(&report->rows, attempt->row, sweep->deforming);

	if (attempt->after || attempt->ready)
		forming_row = row_with_cause(&report->rows, attempt->row,
					     attempt->after ? attempt->after : sweep->first_start);
	report->rows.items[attempt->row].n_interrupts +=
		attempt->is_interrupted && is_within(report, attempt->end);
	for (uint32_t run = attempt->hosts; run; run = runs[run].next) {
		for (uint32_t i = 0; i < runs[run].count; i++) {
			struct host *host = &sweep->hosts[runs[run].first_id + i];

			/* Within one second, the log's order need not be the true one. */
			if (host->fault && host->fault->at == attempt->start)
				charge(sweep, attempt, host->fault);
			if (attempt->end <= attempt->start && host->attempt &&
			    host->attempt->end > attempt->start)
				continue;
			advance(sweep, host, attempt->start);
			host->attempt = attempt;
			host->forming_row = forming_row;
			host->deforming_row = deforming_row;
		}
	}
}

static void count_inventory(struct sweep *sweep, uint32_t now)
{
	sweep->report->total_chip_s +=
		sweep->census_chips * overlap(sweep->report, sweep->census_time, now);
	sweep->census_time = now;
}

static void change_all_hosts(struct sweep *sweep, const struct tpu_host_change *change)
{
	for (uint32_t id = 0; id < sweep->timeline->ids.n_hosts; id++) {
		struct host *host = &sweep->hosts[id];

		advance(sweep, host, change->at);
		host->class = TPU_CLASS_UNKNOWN;
		host->row = sweep->unwatched_row;
		/* The states that follow a census name the hosts that are left. */
		if (change->kind == TPU_EVENT_CENSUS)
			host->chips = 0;
	}
	if (change->kind == TPU_EVENT_CENSUS) {
		count_inventory(sweep, change->at);
		sweep->census_chips = change->chips;
	}
}

static void apply_change(struct sweep *sweep, const struct tpu_host_change *change)
{
	const struct tpu_host_run *runs = sweep->timeline->ids.runs;
	struct tpu_report *report = sweep->report;
	bool is_fault = change->kind == TPU_EVENT_FAULT;
	bool counts = is_fault && is_within(report, change->at);

	if (change->kind == TPU_EVENT_CENSUS || change->kind == TPU_EVENT_GAP)
		change_all_hosts(sweep, change);
	if (counts) {
		report->offences[change->row].n_faults++;
		report->n_faults++;
	}
	for (uint32_t run = change->hosts; run; run = runs[run].next) {
		for (uint32_t i = 0; i < runs[run].count; i++) {
			struct host *host = &sweep->hosts[runs[run].first_id + i];

			advance(sweep, host, change->at);
			if (counts) {
				host->fault = change;
				charge(sweep, host->attempt, change);
			}
			if (is_fault) {
				host->offence =
					runs[run].count == 1 ? change->row + 1 : host->offence;
				continue;
			}
			if (host->class == TPU_CLASS_BROKEN && change->class != TPU_CLASS_BROKEN)
				host->offence = 0;
			host->chips = change->chips;
			host->class = change->class;
			host->row = change->row;
		}
	}
}

/* The time before the first census is unknown, but for its attempts. Its hosts were the same. */
static void set_first_inventory(struct sweep *sweep)
{
	const struct tpu_timeline *timeline = sweep->timeline;
	const struct tpu_host_run *runs = timeline->ids.runs;

	for (uint32_t id = 0; id < timeline->ids.n_hosts; id++)
		sweep->hosts[id] =
			(struct host){ .class = TPU_CLASS_UNKNOWN, .row = sweep->unwatched_row };
	for (size_t n = 0; n < timeline->n_changes; n++) {
		const struct tpu_host_change *change = &timeline->changes[n];

		if (change->at != timeline->first_census || change->kind == TPU_EVENT_FAULT)
			continue;
		if (change->kind == TPU_EVENT_CENSUS)
			sweep->census_chips = change->chips;
		for (uint32_t run = change->hosts; run; run = runs[run].next)
			for (uint32_t i = 0; i < runs[run].count; i++)
				sweep->hosts[runs[run].first_id + i].chips = change->chips;
	}
}

/* An attempt with no end lasts until a census leaves it out, or for as long as it was watched. */
static void end_open_attempts(struct tpu_timeline *timeline)
{
	struct tpu_host_change *marks = tpu_alloc(timeline->n_changes, sizeof(*marks));
	size_t n_marks = 0;

	for (size_t i = 0; i < timeline->n_changes; i++)
		if (timeline->changes[i].kind == TPU_EVENT_CENSUS ||
		    timeline->changes[i].kind == TPU_EVENT_GAP)
			marks[n_marks++] = timeline->changes[i];
	for (size_t i = 0; i < timeline->n_attempts; i++) {
		struct tpu_past_attempt *attempt = &timeline->attempts[i];
		size_t next = n_marks;

		if (attempt->end)
			continue;
		while (next && marks[next - 1].at > attempt->seen)
			next--;
		if (next && marks[next - 1].kind == TPU_EVENT_GAP)
			attempt->end = attempt->seen;
		else
			attempt->end = next < n_marks ? marks[next].at : UINT32_MAX;
	}
	free(marks);
}

static int compare_turns(const void *left, const void *right)
{
	return TPU_ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* A time above a place among the changes and then the attempts. The caller frees them. */
static uint64_t *put_in_order(const struct tpu_timeline *timeline)
{
	size_t n_turns = timeline->n_changes + timeline->n_attempts;
	uint64_t *turns = tpu_alloc(n_turns, sizeof(*turns));

	for (size_t i = 0; i < n_turns; i++) {
		uint64_t when = i < timeline->n_changes
					? timeline->changes[i].at
					: timeline->attempts[i - timeline->n_changes].start;

		turns[i] = when << 32 | i;
	}
	qsort(turns, n_turns, sizeof(*turns), compare_turns);
	return turns;
}

static time_t choose_bin_s(time_t period_s)
{
	static const time_t round_s[] = { 1,    5,    15,    60,    300,   900,   1800,
					  3600, 7200, 14400, 43200, 86400, 604800 };

	for (size_t i = 0; i < TPU_COUNT(round_s); i++)
		if (round_s[i] * TPU_MAX_BINS >= period_s)
			return round_s[i];
	return period_s / TPU_MAX_BINS + 1;
}

void tpu_timeline_sweep(struct tpu_timeline *timeline, struct tpu_report *report)
{
	uint32_t unwatched[TPU_KEYS] = { [TPU_BY_CAUSE] =
						 tpu_words_add(&report->words, "no watcher") };
	struct sweep sweep = {
		.timeline = timeline,
		.report = report,
		.hosts = tpu_alloc(timeline->ids.n_hosts, sizeof(*sweep.hosts)),
		.unwatched_row = tpu_rows_find(&report->rows, unwatched),
		.deforming = tpu_words_add(&report->words, "deforming"),
		.first_start = tpu_words_add(&report->words, "start"),
	};
	uint64_t *turns = put_in_order(timeline);

	report->bin_s = choose_bin_s(report->until - report->since);
	end_open_attempts(timeline);
	set_first_inventory(&sweep);
	for (size_t i = 0; i < timeline->n_changes + timeline->n_attempts; i++) {
		uint32_t place = (uint32_t)turns[i];

		if (place < timeline->n_changes)
			apply_change(&sweep, &timeline->changes[place]);
		else
			start_attempt(&sweep, &timeline->attempts[place - timeline->n_changes]);
	}
	for (uint32_t id = 0; id < timeline->ids.n_hosts; id++)
		advance(&sweep, &sweep.hosts[id], report->until);
	count_inventory(&sweep, report->until);
	for (size_t i = 0; i < report->rows.count; i++)
		for (enum tpu_class class = 0; class < TPU_CLASSES; class ++)
			report->chip_s[class] += report->rows.items[i].chip_s[class];
	free(sweep.hosts);
	free(turns);
}
