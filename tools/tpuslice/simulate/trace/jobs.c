#include "tools/tpuslice/simulate/trace/jobs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/array.h"
#include "lib/base/text.h"
#include "tools/tpuslice/simulate/trace/csv.h"
#include "tools/tpuslice/simulate/trace/sacct.h"

#define MAX_SUBMIT_TIME 1e10 /* admits Unix times in seconds, but not in milliseconds */
#define MAX_RUN_S 1e8
#define MAX_SIZE 1e8

enum value {
	SUBMIT,
	RUN,
	SIZE,
	LIMIT,
	N_VALUES
};

static const struct tpu_column columns[N_VALUES] = {
	[SUBMIT] = { .names = { "submission_time", "submit_time" } },
	[RUN] = { .names = { "duration", "run_time" } },
	[SIZE] = { .names = { "num_gpu", "num_gpus", "hosts" } },
	[LIMIT] = { .names = { "time_limit" }, .optional = true },
};

static const double maxima[N_VALUES] = { MAX_SUBMIT_TIME, MAX_RUN_S, MAX_SIZE, MAX_RUN_S };

/* Counted from 0; -1 in a field means "unknown". */
enum swf_field {
	SWF_SUBMIT = 1,
	SWF_RUN = 3,
	SWF_ALLOCATED = 4,
	SWF_REQUESTED = 7,
	SWF_LIMIT = 8,
	SWF_STATUS = 10,
	SWF_FIELDS = 18,
};

static enum tpu_status add_job(struct tpu_job_trace *trace, const double values[N_VALUES],
			       struct tpu_error *err)
{
	for (size_t i = 0; i < LIMIT; i++) {
		if (values[i] > maxima[i] || values[i] < (i == SUBMIT ? 0 : -1))
			return tpu_fail(err, TPU_BAD_INPUT, "%s %g is not between 0 and %.0f",
					columns[i].names[0], values[i], maxima[i]);
	}
	if (values[SIZE] != floor(values[SIZE]))
		return tpu_fail(err, TPU_BAD_INPUT, "the size %g is not a whole number",
				values[SIZE]);
	if (values[RUN] <= 0 || values[SIZE] <= 0) {
		trace->n_skipped++;
		return TPU_OK;
	}
	tpu_array_reserve(&trace->jobs, &trace->capacity, trace->n_jobs + 1);
	trace->jobs[trace->n_jobs++] = (struct tpu_traced_job){
		.submit_time = llround(values[SUBMIT]),
		.run_s = (time_t)ceil(values[RUN]),
		.limit_s = (time_t)ceil(fmin(fmax(values[LIMIT], 0), MAX_RUN_S)),
		.size = (uint32_t)values[SIZE],
	};
	return TPU_OK;
}

enum tpu_status tpu_job_trace_add(struct tpu_job_trace *trace, struct tpu_job_values job,
				  struct tpu_error *err)
{
	return add_job(trace, (double[]){ job.submit_time, job.run_s, job.size, job.limit_s }, err);
}

static enum tpu_status read_csv_row(const struct tpu_row *row, void *trace, struct tpu_error *err)
{
	double values[N_VALUES] = { 0 };

	for (size_t i = 0; i < N_VALUES; i++) {
		if (*row->cells[i] && tpu_row_number(row, i, maxima[i], &values[i], err) != TPU_OK)
			return err->code;
	}
	return add_job(trace, values, err);
}

static enum tpu_status split_swf_line(char *line, double fields[SWF_FIELDS], struct tpu_error *err)
{
	size_t n_fields = 0;

	for (char *rest, *word = strtok_r(line, " \t", &rest); word && *word != ';';
	     word = strtok_r(NULL, " \t", &rest), n_fields++) {
		if (n_fields < SWF_FIELDS && !tpu_parse_decimal(word, &fields[n_fields]))
			return tpu_fail(err, TPU_BAD_INPUT, "field %zu, '%.40s', is not a number",
					n_fields + 1, word);
	}
	if (n_fields != SWF_FIELDS)
		return tpu_fail(err, TPU_BAD_INPUT,
				"%zu field%s, but the Standard Workload Format has %d", n_fields,
				tpu_plural(n_fields), SWF_FIELDS);
	return TPU_OK;
}

static enum tpu_status read_swf_line(struct tpu_job_trace *trace, char *line, struct tpu_error *err)
{
	double fields[SWF_FIELDS];
	double values[N_VALUES];

	if (split_swf_line(line, fields, err) != TPU_OK)
		return err->code;
	/* These are the pieces of a checkpointed job, which also has a line for the whole. */
	if (fields[SWF_STATUS] >= 2 && fields[SWF_STATUS] <= 4)
		return TPU_OK;
	values[SUBMIT] = fields[SWF_SUBMIT];
	values[RUN] = fields[SWF_RUN];
	values[SIZE] = fields[fields[SWF_ALLOCATED] > 0 ? SWF_ALLOCATED : SWF_REQUESTED];
	values[LIMIT] = fields[SWF_LIMIT];
	return add_job(trace, values, err);
}

static enum tpu_status read_swf(struct tpu_job_trace *trace, char *text, struct tpu_error *err)
{
	struct tpu_lines lines = { .rest = text };

	for (char *line; (line = tpu_lines_next(&lines));) {
		line = tpu_trim(line);
		if (*line && !strchr(";#", *line) && read_swf_line(trace, line, err) != TPU_OK)
			return tpu_error_prefix(err, "line %zu", lines.number);
	}
	return TPU_OK;
}

/* The first line that is no comment decides: a CSV file has a header by then. */
static bool looks_like_swf(const char *text)
{
	size_t length;

	for (;; text += length) {
		text += strspn(text, " \t\r\n");
		length = strcspn(text, "\r\n");
		if (*text != ';' && *text != '#')
			return length && strspn(text, "0123456789.- \t") >= length;
	}
}

static enum tpu_status read_text(const char *name, char *text, void *trace, struct tpu_error *err)
{
	if (strcasestr(basename(name), ".swf") || looks_like_swf(text))
		return read_swf(trace, text, err);
	if (!tpu_csv_mentions(text, &columns[SUBMIT]) && tpu_looks_like_sacct(text))
		return tpu_sacct_read(trace, text, err);
	return tpu_csv_read(text, columns, N_VALUES, read_csv_row, trace, err);
}

static int compare_jobs(const void *first, const void *second)
{
	const struct tpu_traced_job *a = first;
	const struct tpu_traced_job *b = second;

	if (a->submit_time != b->submit_time)
		return TPU_ORDER(a->submit_time, b->submit_time);
	if (a->run_s != b->run_s)
		return TPU_ORDER(a->run_s, b->run_s);
	if (a->size != b->size)
		return TPU_ORDER(a->size, b->size);
	return TPU_ORDER(a->limit_s, b->limit_s);
}

enum tpu_status tpu_job_trace_read(struct tpu_job_trace *trace, const char *path,
				   struct tpu_error *err)
{
	size_t n_before = trace->n_jobs;

	if (tpu_source_read(path, read_text, trace, err) != TPU_OK)
		return err->code;
	if (trace->n_jobs == n_before)
		return tpu_fail(err, TPU_BAD_INPUT, "%s: no job with a run time and a size", path);
	qsort(trace->jobs, trace->n_jobs, sizeof(*trace->jobs), compare_jobs);
	return TPU_OK;
}

void tpu_job_trace_clear(struct tpu_job_trace *trace)
{
	free(trace->jobs);
	*trace = (struct tpu_job_trace){ 0 };
}
