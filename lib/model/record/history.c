#include "lib/model/record/history.h"

#include <stdlib.h>
#include <string.h>

#include "lib/model/request/request.h"

/* A phase is stored as a name and at most one flag. */
static const struct {
	const char *name;
	const char *flag;
} stored_phases[TPU_PHASES] = {
	[TPU_PHASE_IDLE] = { "", NULL },
	[TPU_PHASE_FORMING] = { "", NULL },
	[TPU_PHASE_RUNNING] = { "", NULL },
	[TPU_PHASE_WARNING] = { "doomed", "unsent" },
	[TPU_PHASE_ENDING] = { "doomed", NULL },
	[TPU_PHASE_KILLED] = { "doomed", "killed" },
	[TPU_PHASE_CLEANUP] = { "ended", NULL },
	[TPU_PHASE_WAITING] = { "waiting", NULL },
	[TPU_PHASE_EPILOG_DUE] = { "", "epilog_in_doubt" },
	[TPU_PHASE_UNSAVED] = { "unsaved", NULL },
};

static const char *const warning_names[] = {
	[TPU_WARNING_NONE] = "",
	[TPU_WARNING_STEPS] = "steps",
	[TPU_WARNING_SCRIPT] = "script",
};

static enum tpu_warning read_warning(const struct json_object *object)
{
	for (enum tpu_warning warning = 0; warning < TPU_COUNT(warning_names); warning++)
		if (strcmp(warning_names[warning], tpu_json_string(object, "warning", "")) == 0)
			return warning;
	return TPU_WARNING_NONE;
}

static enum tpu_phase read_phase(const struct json_object *object, const struct tpu_attempt *latest)
{
	enum tpu_phase found = TPU_PHASE_IDLE;

	for (enum tpu_phase phase = 0; phase < TPU_PHASES; phase++) {
		const char *flag = stored_phases[phase].flag;

		if (strcmp(stored_phases[phase].name, tpu_json_string(object, "phase", "")) != 0)
			continue;
		if (flag ? tpu_json_bool(object, flag) : !found && *stored_phases[phase].name)
			found = phase;
	}
	/* The attempt itself tells the three unnamed phases apart. */
	if (found == TPU_PHASE_IDLE && latest && !latest->end)
		return latest->ready ? TPU_PHASE_RUNNING : TPU_PHASE_FORMING;
	return found;
}

struct tpu_attempt *tpu_history_back(const struct tpu_history *history, uint32_t n_back)
{
	return n_back < history->count ? &history->attempts[history->count - 1 - n_back] : NULL;
}

struct tpu_attempt *tpu_history_find(const struct tpu_history *history, uint32_t restart_count)
{
	for (uint32_t i = history->count; i-- > 0;)
		if (history->attempts[i].restart_count == restart_count)
			return &history->attempts[i];
	return NULL;
}

struct tpu_attempt *tpu_history_add(struct tpu_history *history)
{
	struct tpu_attempt *attempts = history->attempts;

	if (history->count == TPU_MAX_ATTEMPTS)
		memmove(attempts, attempts + 1, --history->count * sizeof(*attempts));
	else
		attempts = tpu_resize(attempts, history->count + 1, sizeof(*attempts));
	history->attempts = attempts;
	attempts[history->count] = (struct tpu_attempt){ 0 };
	return &attempts[history->count++];
}

void tpu_failure_read(struct tpu_reader *reader, const struct json_object *parent,
		      struct tpu_failure *failure)
{
	struct json_object *object = tpu_json_member(parent, "failure", json_type_object);

	tpu_read_line(object, "host", failure->host, sizeof(failure->host));
	failure->step = tpu_read_number(reader, object, "step", 0, UINT32_MAX);
	failure->rank = tpu_read_number(reader, object, "rank", 0, UINT32_MAX);
	failure->status = tpu_read_number(reader, object, "status", 0, UINT8_MAX);
	failure->ended_step = tpu_json_bool(object, "ended_step");
}

void tpu_failure_write(struct json_object *parent, const struct tpu_failure *failure)
{
	struct json_object *object;

	if (!*failure->host)
		return;
	object = tpu_json_add_object(parent, "failure");
	tpu_write_text(object, "host", failure->host);
	tpu_write_number(object, "step", failure->step);
	tpu_write_number(object, "rank", failure->rank);
	tpu_write_number(object, "status", failure->status);
	tpu_write_flag(object, "ended_step", failure->ended_step);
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
	attempt->cause = tpu_cause_find(tpu_json_string(item, "cause", ""));
	tpu_read_line(item, "cubes", attempt->cubes, sizeof(attempt->cubes));
	tpu_read_line(item, "detail", attempt->detail, sizeof(attempt->detail));
	tpu_read_line(item, "suspects", attempt->suspects, sizeof(attempt->suspects));
	attempt->hung_s = tpu_read_number(reader, item, "hung", 0, INT32_MAX);
	attempt->was_forced = tpu_json_bool(item, "forced");
	tpu_failure_read(reader, item, &attempt->failure);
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
	tpu_write_text(item, "cause", tpu_cause_name(attempt->cause));
	tpu_write_text(item, "detail", attempt->detail);
	tpu_write_text(item, "suspects", attempt->suspects);
	tpu_write_number(item, "hung", attempt->hung_s);
	tpu_write_flag(item, "forced", attempt->was_forced);
	tpu_failure_write(item, &attempt->failure);
}

void tpu_history_write(struct json_object *body, const struct tpu_history *history)
{
	struct json_object *items = history->count ? tpu_json_add_array(body, "history") : NULL;

	for (uint32_t i = 0; i < history->count; i++)
		write_attempt(tpu_json_push_object(items), &history->attempts[i]);
}

void tpu_recovery_read(struct tpu_reader *reader, const struct json_object *body,
		       const struct tpu_attempt *latest, struct tpu_recovery *recovery)
{
	struct json_object *object = tpu_json_member(body, "recovery", json_type_object);

	*recovery = (struct tpu_recovery){
		.phase = read_phase(object, latest),
		.warning = read_warning(object),
		.due = tpu_read_time(reader, object, "due"),
		.told = tpu_read_time(reader, object, "told"),
		.host_check_failed = tpu_json_bool(object, "host_check_failed"),
		.requeue_due = tpu_json_bool(object, "requeue_due"),
		.is_final = tpu_json_bool(object, "final"),
		.crashes.n_restarts = tpu_read_number(reader, object, "restarts", 0, UINT16_MAX),
		.crashes.n_recent = tpu_read_number(reader, object, "recent", 0, UINT16_MAX),
		.crashes.last_time = tpu_read_time(reader, object, "crashed"),
		.crashes.cannot_shrink = tpu_json_bool(object, "cannot_shrink"),
		.n_reruns = tpu_read_number(reader, object, "reruns", 0, UINT16_MAX),
		.used_s = tpu_read_number(reader, object, "used", 0, INT32_MAX),
		.n_in_a_row = tpu_read_number(reader, object, "in_a_row", 0, UINT16_MAX),
		.own_priority = tpu_read_number(reader, object, "priority", 0, UINT32_MAX),
		.own_priority_fixed = tpu_json_bool(object, "priority_fixed"),
	};
	if (tpu_json_string(object, "dead_hosts", NULL))
		recovery->dead_hosts = tpu_read_string(reader, object, "dead_hosts");
}

void tpu_recovery_write(struct json_object *body, const struct tpu_recovery *recovery)
{
	const char *name = stored_phases[recovery->phase].name;
	const char *flag = stored_phases[recovery->phase].flag;
	struct json_object *object;

	if (!*name && !flag && !recovery->n_in_a_row && !recovery->due &&
	    !recovery->crashes.last_time && !recovery->own_priority && !recovery->used_s &&
	    !recovery->told)
		return;
	object = tpu_json_add_object(body, "recovery");
	tpu_write_text(object, "phase", name);
	tpu_write_text(object, "warning", warning_names[recovery->warning]);
	tpu_write_number(object, "due", recovery->due);
	if (flag)
		tpu_write_flag(object, flag, true);
	tpu_write_number(object, "told", recovery->told);
	tpu_write_flag(object, "host_check_failed", recovery->host_check_failed);
	tpu_write_flag(object, "requeue_due", recovery->requeue_due);
	tpu_write_flag(object, "final", recovery->is_final);
	tpu_write_number(object, "restarts", recovery->crashes.n_restarts);
	tpu_write_number(object, "recent", recovery->crashes.n_recent);
	tpu_write_number(object, "crashed", recovery->crashes.last_time);
	tpu_write_flag(object, "cannot_shrink", recovery->crashes.cannot_shrink);
	tpu_write_number(object, "reruns", recovery->n_reruns);
	tpu_write_number(object, "used", recovery->used_s);
	tpu_write_number(object, "in_a_row", recovery->n_in_a_row);
	tpu_write_number(object, "priority", recovery->own_priority);
	tpu_write_flag(object, "priority_fixed", recovery->own_priority_fixed);
	tpu_write_text(object, "dead_hosts", recovery->dead_hosts);
}
