/* What the controller's prolog and epilog begin with. */
#pragma once

#include "lib/client/job.h"
#include "lib/reconcile/site.h"

/* The scripts of an admin's job of this name add their exchanges to that file. */
#define TPU_SELFTEST_JOB "tpuslice-selftest"
#define TPU_SELFTEST_FILE "selftest.jsonl"

struct tpu_script {
	struct tpu_site site;
	uint32_t job_id;
	bool has_slices;     /* known even if slurmctld cannot be asked */
	struct tpu_jobs own; /* that job alone, for the site */
	struct tpu_job job;  /* loaded only if it has slices */
};

/*
 * Reads Slurm's environment. An error is logged if that is possible, and leaves site.config NULL
 * only if the site's own scripts cannot be known. The caller always closes.
 */
enum tpu_status tpu_script_open(struct tpu_script *script, const char *actor,
				struct tpu_error *err);

/* Runs the site's own script, if path is not NULL, and logs a failure. Returns its exit status. */
int tpu_script_chain(const struct tpu_script *script, const char *path);

void tpu_script_close(struct tpu_script *script);

/* Prints the error, which Slurm logs, and returns the exit status. */
int tpu_script_fail(const struct tpu_error *err);
