#include "tools/tpuslice/simulate/trace/sacct.h"

#include <math.h>
#include <string.h>

#include "lib/base/text.h"
#include "tools/tpuslice/simulate/trace/csv.h"
#include "tools/tpuslice/simulate/trace/faults.h"
#include "tools/tpuslice/simulate/trace/skim.h"

#define ADVICE "run sacct -P -o JobID,Submit,Elapsed,NNodes,Timelimit"
/* What Slurm plans with, for a job without a limit. */
#define UNLIMITED_S (365.0 * TPU_DAY_S)
#define NO_VALUE 0xfffffffe

enum field {
	ID,
	SUBMIT,
	NODES,
	ELAPSED,
	START,
	END,
	LIMIT,
	N_FIELDS
};

static const struct tpu_column columns[N_FIELDS] = {
	[ID] = { .names = { "JobID", "JobIDRaw" }, .has_twins = true },
	[SUBMIT] = { .names = { "Submit" } },
	[NODES] = { .names = { "NNodes", "AllocNodes" }, .has_twins = true },
	[ELAPSED] = { .names = { "Elapsed", "ElapsedRaw" }, .optional = true, .has_twins = true },
	[START] = { .names = { "Start" }, .optional = true },
	[END] = { .names = { "End" }, .optional = true },
	[LIMIT] = { .names = { "Timelimit", "TimelimitRaw" }, .optional = true, .has_twins = true },
};

static bool is_json(const char *text)
{
	return text[strspn(text, " \t\r\n")] == '{';
}

bool tpu_looks_like_sacct(const char *text)
{
	static const struct tpu_column own = { .names = { "Submit", "Elapsed", "NNodes",
							  "ExitCode" } };

	return is_json(text) || tpu_csv_mentions(text, &own);
}

static bool is_unset(const char *cell)
{
	return !*cell || tpu_same_word(cell, "Unknown") || tpu_same_word(cell, "None");
}

/* In the local time zone, as sacct prints it; or seconds, from SLURM_TIME_FORMAT=%s. */
static enum tpu_status read_time(const struct tpu_row *row, enum field field, double *value,
				 struct tpu_error *err)
{
	static const char *const formats[] = { "%Y-%m-%dT%T", "%Y-%m-%d %T" };
	const char *cell = row->cells[field];

	for (size_t i = 0; i < TPU_COUNT(formats); i++) {
		struct tm parts = { .tm_isdst = -1 };
		const char *rest = strptime(cell, formats[i], &parts);

		if (rest && !*rest) {
			*value = (double)mktime(&parts);
			return TPU_OK;
		}
	}
	if (!cell[strspn(cell, "0123456789")] && tpu_parse_decimal(cell, value))
		return TPU_OK;
	return tpu_fail(
		err, TPU_BAD_INPUT,
		"%s '%.40s' is not a time like 2027-01-31T03:00:00; unset SLURM_TIME_FORMAT",
		columns[field].names[0], cell);
}

/* [DAYS-]HH:MM:SS or MM:SS, or the bare number of a Raw column, which counts unit_s. */
static enum tpu_status read_span(const struct tpu_row *row, enum field field, double unit_s,
				 double *value, struct tpu_error *err)
{
	char copy[40];
	bool valid = tpu_copy(copy, sizeof(copy), row->cells[field]);
	char *rest = copy;
	const char *days = strchr(copy, '-') ? strsep(&rest, "-") : NULL;
	uint64_t number = 0;
	int n_parts = 0;

	for (*value = 0; valid && rest; n_parts++) {
		valid = tpu_parse_number(strsep(&rest, ":"), n_parts ? 59 : UINT32_MAX, &number);
		*value = *value * 60 + (double)number;
	}
	if (n_parts == 1)
		*value *= unit_s;
	if (valid && days) {
		valid = n_parts == 3 && tpu_parse_number(days, UINT32_MAX, &number);
		*value += (double)number * TPU_DAY_S;
	}
	if (valid && n_parts <= 3)
		return TPU_OK;
	return tpu_fail(err, TPU_BAD_INPUT, "%s '%.40s' is not a length of time like 1-02:00:00",
			columns[field].names[0], row->cells[field]);
}

static enum tpu_status read_run(const struct tpu_row *row, double *run_s, struct tpu_error *err)
{
	double start, end;

	if (*row->cells[ELAPSED])
		return read_span(row, ELAPSED, 1, run_s, err);
	if (!*row->cells[START] || !*row->cells[END])
		return tpu_fail(err, TPU_BAD_INPUT, "no value for Elapsed, or for Start and End");
	if (is_unset(row->cells[START]) || is_unset(row->cells[END]))
		return TPU_OK;
	if (read_time(row, START, &start, err) != TPU_OK ||
	    read_time(row, END, &end, err) != TPU_OK)
		return err->code;
	*run_s = fmax(end - start, 0);
	return TPU_OK;
}

/* Without --noconvert, 1,536 nodes are 1.50K. */
static enum tpu_status read_nodes(const struct tpu_row *row, double *n_nodes, struct tpu_error *err)
{
	char copy[40];
	char *rest = copy;

	if (tpu_copy(copy, sizeof(copy), row->cells[NODES]) &&
	    tpu_parse_decimal(strsep(&rest, "K"), n_nodes) && (!rest || !*rest)) {
		*n_nodes = rest ? round(*n_nodes * 1024) : *n_nodes;
		return TPU_OK;
	}
	return tpu_fail(err, TPU_BAD_INPUT, "NNodes '%.40s' is not a number", row->cells[NODES]);
}

static enum tpu_status read_limit(const struct tpu_row *row, double *limit_s, struct tpu_error *err)
{
	const char *cell = row->cells[LIMIT];

	if (tpu_same_word(cell, "UNLIMITED"))
		*limit_s = UNLIMITED_S;
	else if (!is_unset(cell) && !tpu_same_word(cell, "Partition_Limit") &&
		 !tpu_same_word(cell, "INVALID"))
		return read_span(row, LIMIT, 60, limit_s, err);
	return TPU_OK;
}

static enum tpu_status read_row(const struct tpu_row *row, void *trace, struct tpu_error *err)
{
	struct tpu_job_values job = { 0 };

	if (strchr(row->cells[ID], '.'))
		return TPU_OK;
	if (read_run(row, &job.run_s, err) != TPU_OK)
		return err->code;
	if (job.run_s && (read_time(row, SUBMIT, &job.submit_time, err) != TPU_OK ||
			  read_nodes(row, &job.size, err) != TPU_OK ||
			  read_limit(row, &job.limit_s, err) != TPU_OK))
		return err->code;
	return tpu_job_trace_add(trace, job, err);
}

/* Minutes: a number in 22.05, and later an object that says whether it is set. */
static double json_limit_s(const struct json_object *times)
{
	const struct json_object *limit = tpu_json_member(times, "limit", json_type_object);
	int64_t minutes =
		limit ? tpu_json_int(limit, "number", 0) : tpu_json_int(times, "limit", 0);

	if (tpu_json_bool(limit, "infinite") || minutes > NO_VALUE || minutes < 0)
		return UNLIMITED_S;
	return minutes == NO_VALUE ? 0 : 60.0 * (double)minutes;
}

static enum tpu_status read_json_job(struct tpu_job_trace *trace, struct tpu_span text,
				     struct tpu_error *err)
{
	struct tpu_job_values job = { .submit_time = -1, .run_s = -1, .size = -1 };
	struct tpu_skim skim = tpu_skim_start(text);

	while (tpu_skim_next(&skim)) {
		bool is_times = tpu_skim_key_is(&skim, "time");
		struct json_object *value;

		if (!is_times && !tpu_skim_key_is(&skim, "allocation_nodes"))
			continue;
		if (tpu_skim_parse(skim.value, &value, err) != TPU_OK)
			return tpu_error_prefix(err, is_times ? "time" : "allocation_nodes");
		if (is_times) {
			job.submit_time = (double)tpu_json_int(value, "submission", -1);
			job.run_s = (double)tpu_json_int(value, "elapsed", -1);
			job.limit_s = json_limit_s(value);
		} else if (json_object_is_type(value, json_type_int)) {
			job.size = json_object_get_double(value);
		}
		json_object_put(value);
	}
	if (skim.broken || job.submit_time < 0 || job.run_s < 0 || job.size < 0)
		return tpu_fail(err, TPU_BAD_INPUT,
				"it lacks time.submission, time.elapsed or allocation_nodes, which "
				"sacct --json prints");
	return tpu_job_trace_add(trace, job, err);
}

static enum tpu_status read_json(struct tpu_job_trace *trace, const char *text,
				 struct tpu_error *err)
{
	struct tpu_span document;
	struct tpu_skim skim;
	bool found = false;

	if (!tpu_skim_document(text, &document))
		return tpu_fail(err, TPU_BAD_INPUT, "the JSON is cut short, or more follows it");
	for (skim = tpu_skim_start(document); !found && tpu_skim_next(&skim);)
		found = tpu_skim_key_is(&skim, "jobs");
	if (!found)
		return tpu_fail(err, TPU_BAD_INPUT,
				"the JSON has no \"jobs\", as that of sacct --json has");
	skim = tpu_skim_start(skim.value);
	for (size_t number = 1; tpu_skim_next(&skim); number++) {
		if (read_json_job(trace, skim.value, err) != TPU_OK)
			return tpu_error_prefix(err, "job %zu", number);
	}
	return skim.broken ? tpu_fail(err, TPU_BAD_INPUT, "the list of jobs is not JSON") : TPU_OK;
}

enum tpu_status tpu_sacct_read(struct tpu_job_trace *trace, char *text, struct tpu_error *err)
{
	trace->has_sacct = true;
	if (is_json(text))
		return read_json(trace, text, err);
	if (tpu_csv_read(text, columns, N_FIELDS, read_row, trace, err) == TPU_OK)
		return TPU_OK;
	return strstr(err->text, "header") ? tpu_fail(err, err->code, "%s; " ADVICE, err->text)
					   : err->code;
}
