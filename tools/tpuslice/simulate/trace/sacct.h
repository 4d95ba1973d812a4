/* What sacct prints with -P or --json. Steps are passed over. */
#pragma once

#include "tools/tpuslice/simulate/trace/jobs.h"

bool tpu_looks_like_sacct(const char *text);

/* Cuts up text, and adds its jobs to trace. */
enum tpu_status tpu_sacct_read(struct tpu_job_trace *trace, char *text, struct tpu_error *err);
