#include "lib/model/record/history.h"

#include <stdlib.h>
#include <string.h>

#include "lib/model/request/request.h"

static const char *const ending_names[] = {
	[TPU_ENDING_NONE] = "",
	[TPU_ENDING_COMPLETED] = "completed",
	[TPU_ENDING_FAILED] = "failed",
	[TPU_ENDING_CANCELLED] = "cancelled",
	[TPU_ENDING_TIMEOUT] = "timeout",
	[TPU_ENDING_PREEMPTED] = "preempted",
	[TPU_ENDING_REQUEUED] = "requeued",
	[TPU_ENDING_HARDWARE] = "hardware",
	[TPU_ENDING_FORMING] = "forming",
	[TPU_ENDING_SPOT] = "spot",
	[TPU_ENDING_REGROW] = "regrow",
	[TPU_ENDING_DEGRADED] = "degraded",
};

static const char *const phase_names[] = {
	[TPU_PHASE_STEADY] = "",
	[TPU_PHASE_DOOMED] = "doomed",
	[TPU_PHASE_ENDED] = "ended",
	[TPU_PHASE_WAITING] = "waiting",
};

static const char *const warning_names[] = {
	[TPU_WARNING_NONE] = "",
	[TPU_WARNING_STEPS] = "steps",
	[TPU_WARNING_SCRIPT] = "script",
};

static size_t index_of(const char *const *names, size_t n_names, const char *name)
{
	for (size_t i = 0; i < n_names; i++)
		if (strcmp(names[i], name) == 0)
			return i;
	return 0;
}

const char *tpu_ending_name(enum tpu_ending ending)
{
	return ending_names[ending];
}

enum tpu_ending tpu_ending_find(const char *name)
{
	return index_of(ending_names, TPU_COUNT(ending_names), name);
}

struct tpu_attempt *tpu_history_back(const struct tpu_history *history, uint32_t n_back)
{
	return n_back < history->count ? &history->attempts[history->count - 1 - n_back] : NULL;
}

struct tpu_attempt *tpu_history_add(struct tpu_history *history)
{
	struct tpu_attempt *attempts = history->attempts;

	if (history->count == TPU_MAX_ATTEMPTS)
		memmove(attempts, attempts + 1, --history->count * sizeof(*attempts));
	else
		attempts = tpu_resize(attempts, history->count + 1, sizeof(*attempts));
	if (!attempts)
		return NULL;
	history->attempts = attempts;
	attempts[history->count] = (struct tpu_attempt){ 0 };
	return &attempts[history->count++];
}

static void read_attempt(struct tpu_reader *reader, const struct json_object *item,
			 struct tpu_attempt *attempt)
{
	attempt->restart_count = tpu_read_number(reader, item, "restart", 0, UINT16_MAX);
	attempt->shape = tpu_read_shape(reader, item, "topology");
	attempt->n_slices = tpu_read_number(reader, item, "slices", 1, TPU_MAX_SLICES);
	attempt->start = tpu_read_time(reader, item, "start");
	attempt->ready = tpu_read_time(reader, item, "ready");
	attempt->end = tpu_read_time(reader, item, "end");
	attempt->ending = tpu_ending_find(tpu_json_string(item, "cause", ""));
	tpu_read_line(item, "cubes", attempt->cubes, sizeof(attempt->cubes));
	tpu_read_line(item, "detail", attempt->detail, sizeof(attempt->detail));
}

void tpu_history_read(struct tpu_reader *reader, const struct json_object *body,
		      struct tpu_history *history)
{
	struct json_object *items = tpu_json_member(body, "history", json_type_array);

	for (size_t i = 0; reader->status == TPU_OK && i < tpu_json_length(items); i++) {
		struct tpu_attempt *attempt = tpu_history_add(history);

		read_attempt(reader, json_object_array_get_idx(items, i), attempt);
	}
}

static void write_attempt(struct json_object *item, const struct tpu_attempt *attempt)
{
	tpu_write_number(item, "restart", attempt->restart_count);
	tpu_write_shape(item, "topology", attempt->shape);
	tpu_write_number(item, "slices", attempt->n_slices);
	tpu_write_text(item, "cubes", attempt->cubes);
	tpu_write_number(item, "start", attempt->start);
	tpu_write_number(item, "ready", attempt->ready);
	tpu_write_number(item, "end", attempt->end);
	tpu_write_text(item, "cause", tpu_ending_name(attempt->ending));
	tpu_write_text(item, "detail", attempt->detail);
}

void tpu_history_write(struct json_object *body, const struct tpu_history *history)
{
	struct json_object *items = history->count ? tpu_json_add_array(body, "history") : NULL;

	for (uint32_t i = 0; i < history->count; i++)
		write_attempt(tpu_json_push_object(items), &history->attempts[i]);
}

void tpu_recovery_read(struct tpu_reader *reader, const struct json_object *body,
		       struct tpu_recovery *recovery)
{
	struct json_object *object = tpu_json_member(body, "recovery", json_type_object);

	*recovery = (struct tpu_recovery){
		.phase = index_of(phase_names, TPU_COUNT(phase_names),
				  tpu_json_string(object, "phase", "")),
		.warning = index_of(warning_names, TPU_COUNT(warning_names),
				    tpu_json_string(object, "warning", "")),
		.due = tpu_read_time(reader, object, "due"),
		.unsent = tpu_json_bool(object, "unsent"),
		.killed = tpu_json_bool(object, "killed"),
		.epilog_in_doubt = tpu_json_bool(object, "epilog_in_doubt"),
		.n_reruns = tpu_read_number(reader, object, "reruns", 0, UINT16_MAX),
		.n_in_a_row = tpu_read_number(reader, object, "in_a_row", 0, UINT16_MAX),
		.own_priority = tpu_read_number(reader, object, "priority", 0, UINT32_MAX),
		.own_priority_fixed = tpu_json_bool(object, "priority_fixed"),
	};
	if (tpu_json_string(object, "dead_hosts", NULL))
		recovery->dead_hosts = tpu_read_string(reader, object, "dead_hosts");
}

void tpu_recovery_write(struct json_object *body, const struct tpu_recovery *recovery)
{
	struct json_object *object;

	if (recovery->phase == TPU_PHASE_STEADY && !recovery->n_in_a_row && !recovery->due &&
	    !recovery->epilog_in_doubt)
		return;
	object = tpu_json_add_object(body, "recovery");
	tpu_write_text(object, "phase", phase_names[recovery->phase]);
	tpu_write_text(object, "warning", warning_names[recovery->warning]);
	tpu_write_number(object, "due", recovery->due);
	tpu_write_flag(object, "unsent", recovery->unsent);
	tpu_write_flag(object, "killed", recovery->killed);
	tpu_write_flag(object, "epilog_in_doubt", recovery->epilog_in_doubt);
	tpu_write_number(object, "reruns", recovery->n_reruns);
	tpu_write_number(object, "in_a_row", recovery->n_in_a_row);
	tpu_write_number(object, "priority", recovery->own_priority);
	tpu_write_flag(object, "priority_fixed", recovery->own_priority_fixed);
	tpu_write_text(object, "dead_hosts", recovery->dead_hosts);
}
