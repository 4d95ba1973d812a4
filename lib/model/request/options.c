/* The table of options: how each value is read and written, and the text form that joins them. */
#include "lib/model/request/request.h"
#include "lib/model/request/restarts.h"
#include "lib/model/request/shapes.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_NAME_LENGTH 31
#define MAX_VALUE_LENGTH 255
/* slurmctld holds its locks while a comment is read. */
#define MAX_TEXT_LENGTH 65536
#define MAX_NEAR_MISS_EDITS 2
#define WORD_SEPARATORS " \t\r\n"

static const char *const health_names[] = {
	[TPU_HEALTH_UNSET] = "",
	[TPU_HEALTH_HEALTHY] = "healthy",
	[TPU_HEALTH_DEGRADED] = "degraded",
};

static const char *const framework_names[] = {
	[TPU_FRAMEWORK_UNSET] = "",
	[TPU_FRAMEWORK_JAX] = "jax",
	[TPU_FRAMEWORK_TORCH_XLA] = "torch-xla",
	[TPU_FRAMEWORK_TORCH_TPU] = "torch-tpu",
	[TPU_FRAMEWORK_PATHWAYS] = "pathways",
	[TPU_FRAMEWORK_NONE] = "none",
};

/* The index of value among names, of which the first stands for "unset"; 0 if it is none. */
static size_t choose(const char *const *names, size_t n_names, const char *value,
		     struct tpu_error *err)
{
	struct tpu_text choices = { 0 };

	for (size_t i = 1; i < n_names; i++) {
		if (strcasecmp(value, names[i]) == 0)
			return i;
	}
	for (size_t i = 1; i < n_names; i++)
		tpu_text_printf(&choices, "%s%s", i > 1 ? ", " : "", names[i]);
	tpu_error_set(err, TPU_BAD_INPUT, "\"%.60s\" is not one of %s", value,
		      tpu_text_peek(&choices));
	tpu_text_clear(&choices);
	return 0;
}

static enum tpu_status read_type_size(struct tpu_request *request, const char *size,
				      struct tpu_error *err)
{
	const struct tpu_generation *generation = request->generation;
	struct tpu_shape nearest;
	uint64_t units;

	if (!*size || size[strspn(size, "0123456789")]) {
		if (tpu_shape_parse(size, &request->type_shape, err))
			return TPU_BAD_INPUT;
		return tpu_shape_check(generation, request->type_shape, err);
	}
	if (!tpu_parse_number(size, UINT32_MAX, &units))
		units = UINT32_MAX;
	nearest = tpu_shape_near_chips(generation, units / generation->type_units_per_chip);
	request->type_chips = tpu_shape_chips(nearest);
	if ((uint64_t)request->type_chips * generation->type_units_per_chip != units)
		return tpu_fail(
			err, TPU_BAD_INPUT, "no %s slice has the size %.60s; did you mean %s (%s)?",
			generation->name, size, tpu_accelerator_type(generation, nearest).text,
			tpu_shape_name(nearest).text);
	return TPU_OK;
}

static enum tpu_status read_type(struct tpu_request *request, char *value, struct tpu_error *err)
{
	char *size = value;
	const char *name = tpu_trim(strsep(&size, "-"));

	request->type_chips = 0;
	request->type_shape = (struct tpu_shape){ 0 };
	request->generation = tpu_generation_find(name);
	if (!request->generation)
		return tpu_fail(err, TPU_BAD_INPUT,
				"\"%.60s\" is not a TPU generation; choose from %s", name,
				tpu_generation_names().text);
	return size ? read_type_size(request, tpu_trim(size), err) : TPU_OK;
}

static void write_type(const struct tpu_request *request, struct tpu_text *value)
{
	if (!request->generation)
		return;
	tpu_text_printf(value, "%s", request->generation->name);
	if (request->type_shape.n_axes)
		tpu_text_printf(value, "-%s", tpu_shape_name(request->type_shape).text);
	else if (request->type_chips)
		tpu_text_printf(value, "-%u",
				request->type_chips * request->generation->type_units_per_chip);
}

static bool read_slice_count(char *text, uint32_t *count)
{
	uint64_t number;

	if (!tpu_parse_number(tpu_trim(text), TPU_MAX_SLICES, &number) || !number)
		return false;
	*count = (uint32_t)number;
	return true;
}

static enum tpu_status read_slices(struct tpu_request *request, char *value, struct tpu_error *err)
{
	char *max = value;
	char *min = strsep(&max, "-");

	if (!read_slice_count(min, &request->min_slices) ||
	    !read_slice_count(max ? max : min, &request->max_slices))
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"\"%.30s%s%.30s\" is not a count from 1 to %d or a range such as 2-4", min,
			max ? "-" : "", max ? max : "", TPU_MAX_SLICES);
	if (request->min_slices > request->max_slices)
		return tpu_fail(err, TPU_BAD_INPUT, "the range runs backwards; did you mean %u-%u?",
				request->max_slices, request->min_slices);
	return TPU_OK;
}

static void write_slices(const struct tpu_request *request, struct tpu_text *value)
{
	if (request->min_slices)
		tpu_text_printf(value, "%u", request->min_slices);
	if (request->max_slices > request->min_slices)
		tpu_text_printf(value, "-%u", request->max_slices);
}

static enum tpu_status read_fallback(struct tpu_request *request, char *value,
				     struct tpu_error *err)
{
	return tpu_fallback_parse(value, &request->fallback, err);
}

static void write_fallback(const struct tpu_request *request, struct tpu_text *value)
{
	const struct tpu_fallback *fallback = &request->fallback;

	if (fallback->mode == TPU_FALLBACK_AUTO)
		tpu_text_printf(value, "auto");
	if (fallback->mode == TPU_FALLBACK_NONE)
		tpu_text_printf(value, "none");
	for (uint32_t i = 0; fallback->mode == TPU_FALLBACK_LIST && i < fallback->n_shapes; i++)
		tpu_text_printf(value, "%s%s", i ? "," : "",
				tpu_shape_name(fallback->shapes[i]).text);
}

static enum tpu_status read_flag(bool *flag, const char *value, struct tpu_error *err)
{
	*flag = true;
	if (*value && !tpu_parse_bool(value, flag))
		return tpu_fail(err, TPU_BAD_INPUT, "\"%.60s\" is neither yes nor no", value);
	return TPU_OK;
}

static enum tpu_status read_movable(struct tpu_request *request, char *value, struct tpu_error *err)
{
	return read_flag(&request->movable, value, err);
}

static void write_movable(const struct tpu_request *request, struct tpu_text *value)
{
	if (request->movable)
		tpu_text_printf(value, "yes");
}

static enum tpu_status read_regrow(struct tpu_request *request, char *value, struct tpu_error *err)
{
	return read_flag(&request->regrow, value, err);
}

static void write_regrow(const struct tpu_request *request, struct tpu_text *value)
{
	if (request->regrow)
		tpu_text_printf(value, "yes");
}

static enum tpu_status read_health(struct tpu_request *request, char *value, struct tpu_error *err)
{
	request->health = choose(health_names, TPU_COUNT(health_names), value, err);
	return request->health ? TPU_OK : TPU_BAD_INPUT;
}

static void write_health(const struct tpu_request *request, struct tpu_text *value)
{
	tpu_text_printf(value, "%s", health_names[request->health]);
}

static enum tpu_status read_framework(struct tpu_request *request, char *value,
				      struct tpu_error *err)
{
	request->framework = choose(framework_names, TPU_COUNT(framework_names), value, err);
	return request->framework ? TPU_OK : TPU_BAD_INPUT;
}

static void write_framework(const struct tpu_request *request, struct tpu_text *value)
{
	tpu_text_printf(value, "%s", framework_names[request->framework]);
}

static const struct option_row {
	struct tpu_option option;
	/* May change value, which is trimmed, and may spoil request when it fails. */
	enum tpu_status (*read)(struct tpu_request *request, char *value, struct tpu_error *err);
	/* Writes nothing for an option that is not set. */
	void (*write)(const struct tpu_request *request, struct tpu_text *value);
} rows[TPU_N_OPTIONS] = {
	{ { "tpu-topology", "SHAPE",
	    "chips of one TPU slice, such as 8x8x8, 2x2x1 or 4x4; sets the node count. Of MIN-MAX "
	    "or SHAPE,..., the largest that is free" },
	  tpu_read_topology,
	  tpu_write_topology },
	{ { "tpu-type", "TYPE",
	    "TPU generation (v5p), accelerator type (v5p-1024) or generation and shape "
	    "(v5p-8x8x8)" },
	  read_type,
	  write_type },
	{ { "tpu-slices", "N|MIN-MAX", "number of slices that start together" },
	  read_slices,
	  write_slices },
	{ { "tpu-fallback", "auto|none|SHAPE,...",
	    "smaller shapes for a restart after a hardware fault" },
	  read_fallback,
	  write_fallback },
	{ { "tpu-regrow", NULL, "from a smaller shape, restart on a larger one once it is free" },
	  read_regrow,
	  write_regrow },
	{ { "tpu-health", "healthy|degraded", "whether cubes with rerouted links will do" },
	  read_health,
	  write_health },
	{ { "tpu-framework", "jax|torch-xla|torch-tpu|pathways|none",
	    "which environment the tasks get" },
	  read_framework,
	  write_framework },
	{ { "tpu-watchdog", "TIME",
	    "the job is hung after that long without output or a touch of $TPUSLICE_HEARTBEAT" },
	  tpu_read_watchdog,
	  tpu_write_watchdog },
	{ { "tpu-max-restarts", "N", "restarts on the same slice after a crash or a hang" },
	  tpu_read_max_restarts,
	  tpu_write_max_restarts },
	{ { "tpu-restart-on", "CODE,...", "the script's exit statuses that count as a crash" },
	  tpu_read_restart_on,
	  tpu_write_restart_on },
	{ { "tpu-signal", "[B:]SIGNAL", "the signal that warns of a move or a Spot notice" },
	  tpu_read_signal,
	  tpu_write_signal },
	{ { "tpu-movable", NULL, "the job may be warned and moved, to free a cube" },
	  read_movable,
	  write_movable },
};

const struct tpu_option *tpu_option_at(size_t index)
{
	return index < TPU_COUNT(rows) ? &rows[index].option : NULL;
}

static const struct option_row *find_row(const char *name)
{
	for (size_t i = 0; i < TPU_COUNT(rows); i++) {
		if (strcmp(name, rows[i].option.name) == 0)
			return &rows[i];
	}
	return NULL;
}

/* Comments are full of other people's key=value words, so only a close "tpu..." counts. */
static const char *near_miss(const char *name)
{
	struct tpu_suggestion suggestion = { .typed = name };

	if (strncasecmp(name, "tpu", strlen("tpu")) != 0)
		return NULL;
	for (size_t i = 0; i < TPU_COUNT(rows); i++)
		tpu_suggestion_offer(&suggestion, rows[i].option.name);
	return suggestion.distance <= MAX_NEAR_MISS_EDITS ? suggestion.best : NULL;
}

enum tpu_status tpu_request_set(struct tpu_request *request, const char *name, const char *value,
				struct tpu_error *err)
{
	const struct option_row *row = find_row(name);
	struct tpu_request changed = *request;
	char copy[MAX_VALUE_LENGTH + 1];
	struct tpu_error cause;
	char *trimmed;

	if (!row && near_miss(name))
		return tpu_fail(err, TPU_BAD_INPUT, "there is no option %.60s; did you mean %s?",
				name, near_miss(name));
	if (!row)
		return tpu_fail(err, TPU_BAD_INPUT, "there is no option %.60s", name);
	if (!tpu_copy(copy, sizeof(copy), value ? value : ""))
		return tpu_fail(err, TPU_BAD_INPUT, "--%s: the value is longer than %d characters",
				name, MAX_VALUE_LENGTH);
	trimmed = tpu_trim(copy);
	if (!*trimmed && row->option.value_name)
		return tpu_fail(err, TPU_BAD_INPUT, "--%s needs a value: %s=%s", name, name,
				row->option.value_name);
	if (row->read(&changed, trimmed, &cause))
		return tpu_fail(err, TPU_BAD_INPUT, "--%s: %s", name, cause.text);
	*request = changed;
	return TPU_OK;
}

static bool is_option(const char *name, bool has_value)
{
	return find_row(name) || (has_value && near_miss(name));
}

bool tpu_comment_is_request(const char *comment)
{
	const char *word = comment ? comment + strspn(comment, WORD_SEPARATORS) : "";
	const char *first = word;

	/* A longer one is refused when it is parsed. */
	while (*word && word - first <= MAX_TEXT_LENGTH) {
		char name[MAX_NAME_LENGTH + 1] = "";
		size_t length;

		word += strspn(word, "-");
		length = strcspn(word, "=" WORD_SEPARATORS);
		if (length < sizeof(name))
			memcpy(name, word, length);
		if (!is_option(name, word[length] == '='))
			return false;
		word += strcspn(word, WORD_SEPARATORS);
		word += strspn(word, WORD_SEPARATORS);
	}
	return *first;
}

enum tpu_status tpu_request_parse(struct tpu_request *request, const char *text, bool *found,
				  struct tpu_error *err)
{
	struct tpu_request changed = *request;
	enum tpu_status status = TPU_OK;
	char *words;

	*found = false;
	if (strlen(text) > MAX_TEXT_LENGTH)
		return tpu_fail(err, TPU_BAD_INPUT, "a TPU request may have at most %d bytes",
				MAX_TEXT_LENGTH);
	words = tpu_strdup(text);
	for (char *rest = words; rest && !status;) {
		char *value = strsep(&rest, WORD_SEPARATORS);
		const char *name = strsep(&value, "=");

		name += strspn(name, "-");
		if (is_option(name, value)) {
			*found = true;
			status = tpu_request_set(&changed, name, value, err);
		}
	}
	free(words);
	if (!status)
		*request = changed;
	return status;
}

void tpu_request_format(const struct tpu_request *request, struct tpu_text *text)
{
	const char *separator = "";

	for (size_t i = 0; i < TPU_COUNT(rows); i++) {
		struct tpu_text value = { 0 };

		rows[i].write(request, &value);
		if (value.length) {
			tpu_text_printf(text, "%s%s", separator, rows[i].option.name);
			if (rows[i].option.value_name)
				tpu_text_printf(text, "=%s", value.data);
			separator = " ";
		}
		tpu_text_clear(&value);
	}
}
