#include "lib/reconcile/totals.h"

#include <string.h>

#include "lib/base/json.h"

#define VERSION 1
#define MAX_COUNT (INT64_MAX / 64) /* so that no sum overflows */

const uint32_t tpu_bounds_s[TPU_BOUNDS] = { 1, 2, 5, 10, 30, 60, 120, 300, 900, 3600 };

static const char *const timer_names[TPU_TIMERS] = {
	[TPU_TIME_FORM] = "form",
	[TPU_TIME_DEFORM] = "deform",
	[TPU_TIME_RECOVERY] = "recovery",
	[TPU_TIME_QUEUE] = "queue",
};

static const char *counter_name(enum tpu_counter counter)
{
	static const char *const names[TPU_COUNT_CAUSES] = {
		[TPU_COUNT_FORMED] = "formed",
		[TPU_COUNT_REUSED] = "reused",
		[TPU_COUNT_DEFORM_FAILURES] = "deform_failures",
		[TPU_COUNT_FALLBACKS] = "fallbacks",
	};

	return counter < TPU_COUNT_CAUSES ? names[counter]
					  : tpu_cause_name(counter - TPU_COUNT_CAUSES);
}

void tpu_totals_time(struct tpu_totals *totals, enum tpu_timer timer, int64_t duration_ms)
{
	size_t bucket = 0;

	while (bucket < TPU_BOUNDS && duration_ms > tpu_bounds_s[bucket] * INT64_C(1000))
		bucket++;
	totals->timers[timer].counts[bucket]++;
	totals->timers[timer].sum_ms += duration_ms;
}

static uint32_t chips_of(const struct tpu_attempt *attempt)
{
	return tpu_shape_chips(attempt->shape) * attempt->n_slices;
}

/* A recovery lasts from the fault until the job runs again, through any attempts that never ran. */
static void count_recovery(struct tpu_totals *totals, const struct tpu_history *history, time_t now)
{
	const struct tpu_attempt *earlier;

	for (uint32_t n_back = 1; (earlier = tpu_history_back(history, n_back)); n_back++) {
		if (!earlier->ready)
			continue;
		if (!tpu_cause_is(earlier->cause, TPU_RESTARTS) ||
		    tpu_cause_is(earlier->cause, TPU_OWN_WISH))
			return;
		tpu_totals_time(totals, TPU_TIME_RECOVERY,
				now > earlier->end ? (now - earlier->end) * 1000 : 0);
		totals->counters[TPU_COUNT_FALLBACKS] +=
			chips_of(tpu_history_back(history, 0)) < chips_of(earlier);
		return;
	}
}

void tpu_totals_start(struct tpu_totals *totals, const struct tpu_job_record *record,
		      int64_t form_ms, time_t now)
{
	const struct tpu_grant *grant = &record->grant;
	uint32_t n_reused = 0;

	for (uint32_t i = 0; i < grant->n_slices; i++)
		n_reused += grant->slices[i].reused;
	totals->counters[TPU_COUNT_REUSED] += n_reused;
	totals->counters[TPU_COUNT_FORMED] += grant->n_slices - n_reused;
	if (n_reused < grant->n_slices)
		tpu_totals_time(totals, TPU_TIME_FORM, form_ms);
	count_recovery(totals, &record->history, now);
}

static int64_t plausible(int64_t count)
{
	return count > 0 && count < MAX_COUNT ? count : 0;
}

bool tpu_totals_count_once(struct tpu_totals *totals, const char *event)
{
	/* No more bits than any reader of JSON keeps. */
	int64_t hash = (int64_t)(tpu_hash(event) >> 11) | 1;

	for (size_t i = 0; i < TPU_REMEMBERED_EVENTS; i++)
		if (totals->counted[i] == hash)
			return false;
	memmove(totals->counted + 1, totals->counted, sizeof(totals->counted) - sizeof(hash));
	totals->counted[0] = hash;
	return true;
}

void tpu_totals_parse(struct tpu_totals *totals, const char *text)
{
	struct json_object *root = NULL;
	struct json_object *counted;

	if (tpu_json_parse(text, strlen(text), &root, NULL) != TPU_OK)
		return;
	for (int i = 0; tpu_json_int(root, "v", 0) == VERSION && i < TPU_COUNTERS; i++)
		totals->counters[i] += plausible(tpu_json_int(root, counter_name(i), 0));
	for (int i = 0; tpu_json_int(root, "v", 0) == VERSION && i < TPU_TIMERS; i++) {
		struct json_object *timer = tpu_json_member(root, timer_names[i], json_type_object);
		struct json_object *counts = tpu_json_member(timer, "counts", json_type_array);

		totals->timers[i].sum_ms += plausible(tpu_json_int(timer, "sum_ms", 0));
		for (size_t n = 0; n <= TPU_BOUNDS && n < tpu_json_length(counts); n++)
			totals->timers[i].counts[n] += plausible(
				json_object_get_int64(json_object_array_get_idx(counts, n)));
	}
	counted = tpu_json_member(root, "counted", json_type_array);
	for (size_t i = 0; i < TPU_REMEMBERED_EVENTS && i < tpu_json_length(counted); i++)
		totals->counted[i] = json_object_get_int64(json_object_array_get_idx(counted, i));
	json_object_put(root);
}

static void add_histogram(struct json_object *object, const struct tpu_histogram *histogram)
{
	struct json_object *counts = tpu_json_add_array(object, "counts");

	tpu_json_set_int(object, "sum_ms", histogram->sum_ms);

	for (size_t i = 0; i <= TPU_BOUNDS; i++)
		tpu_json_push(counts, json_object_new_int64(histogram->counts[i]));
}

char *tpu_totals_format(const struct tpu_totals *totals)
{
	struct json_object *root = json_object_new_object();
	struct json_object *counted = NULL;
	char *text;

	tpu_json_set_int(root, "v", VERSION);
	for (int i = 0; i < TPU_COUNTERS; i++)
		if (totals->counters[i])
			tpu_json_set_int(root, counter_name(i), totals->counters[i]);
	for (int i = 0; i < TPU_TIMERS; i++)
		if (memcmp(&totals->timers[i], &(struct tpu_histogram){ 0 },
			   sizeof(totals->timers[i])) != 0)
			add_histogram(tpu_json_add_object(root, timer_names[i]),
				      &totals->timers[i]);
	if (totals->counted[0])
		counted = tpu_json_add_array(root, "counted");
	for (size_t i = 0; i < TPU_REMEMBERED_EVENTS && totals->counted[i]; i++)
		tpu_json_push(counted, json_object_new_int64(totals->counted[i]));
	text = tpu_format("%s\n", tpu_json_text(root));
	json_object_put(root);
	return text;
}
