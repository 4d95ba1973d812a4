/* What a task gets by the site's settings: a place next to its chips, and a compilation cache. */
#pragma once

#include <slurm/spank.h>

#include "lib/node/setup.h"
#include "lib/policy/taskenv/taskenv.h"

/* In the task. Does all that it can: an error is only worth a warning. */
enum tpu_status tpu_site_apply(spank_t spank, const struct tpu_job_record *record,
			       const struct tpu_position *position, struct tpu_variables *variables,
			       struct tpu_error *err);

/* In the task. Finds nothing under CheckHosts=no, or with no configuration. */
struct tpu_setup tpu_site_review(const char *host);
