/* Job traces: from sacct, SWF, and CSV with submission_time, duration and num_gpu. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "lib/base/error.h"

struct tpu_traced_job {
	time_t submit_time;
	time_t run_s;
	time_t limit_s; /* 0 if the trace gives none */
	uint32_t size;  /* GPUs, processors or hosts: whatever the trace counts */
};

/* Starts as { 0 }. */
struct tpu_job_trace {
	struct tpu_traced_job *jobs;
	size_t n_jobs;
	size_t capacity;
	size_t n_skipped; /* jobs that never ran: no run time or no size */
	bool has_sacct;
};

/*
 * Merges a file's jobs into trace, which stays sorted by submission in a way that does not depend
 * on the order of rows or files. A file without a job that ran is an error.
 */
enum tpu_status tpu_job_trace_read(struct tpu_job_trace *trace, const char *path,
				   struct tpu_error *err);

/* A job as a file gives it. */
struct tpu_job_values {
	double submit_time;
	double run_s;
	double size;
	double limit_s;
};

/* For the readers of each format. One with no run time or no size is only counted. */
enum tpu_status tpu_job_trace_add(struct tpu_job_trace *trace, struct tpu_job_values job,
				  struct tpu_error *err);

void tpu_job_trace_clear(struct tpu_job_trace *trace);
