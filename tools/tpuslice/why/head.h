/* What `tpuslice why` says of an elastic head. */
#pragma once

#include "lib/base/text.h"
#include "lib/client/job.h"

/* Appends a line, after a newline, for each job of that head. Nothing for any other job. */
void tpu_why_add_slices(const struct tpu_jobs *jobs, const struct tpu_job *head,
			struct tpu_text *text);
