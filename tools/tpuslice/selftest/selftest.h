/* The parts of tpuslice selftest. Each job has a process of its own, which writes on its sheet. */
#pragma once

#include <signal.h>
#include <stdatomic.h>

#include "lib/base/json.h"
#include "lib/reconcile/script.h"

#define TPU_SELFTEST_READ_MS 60000
/* A sound fabric gives an empty or partial reply now and then. */
#define TPU_SELFTEST_TRIES 3

enum tpu_result {
	TPU_PASS,
	TPU_SKIPPED,
	TPU_FAIL,
	TPU_RESULTS,
};

extern const char *const tpu_result_names[TPU_RESULTS];

struct tpu_sheet {
	size_t count;
	struct tpu_finding {
		char name[64];
		enum tpu_result result;
		char detail[2 * TPU_ERROR_MAX];
	} findings[16];
};

/* One job. It lies in memory that its process shares with the first. */
struct tpu_trial {
	char name[48];      /* "2x2x4", or "slices" */
	const char *probes; /* names in probe.py, with spaces */
	struct tpu_shape shape;
	uint32_t n_slices;
	uint32_t hosts[TPU_MAX_POD_CUBES * TPU_CUBE_HOSTS];
	uint32_t n_hosts;

	pid_t pid;
	bool done;
	atomic_uint job_id;
	bool ran;
	bool left_formed;
	int64_t form_ms;
	int64_t deform_ms;
	struct tpu_sheet sheet;
};

struct tpu_selftest {
	struct tpu_site site;
	const struct tpu_pod *pod;
	uint32_t cubes[TPU_MAX_POD_CUBES]; /* rising */
	uint32_t n_cubes;
	int exchanges_fd;
	struct tpu_sheet sheet;

	bool as_json;
	struct json_object *checks;
	uint32_t n_results[TPU_RESULTS];
};

/* Set by a signal: start nothing more, and clean up. */
extern volatile sig_atomic_t tpu_selftest_stopping;

/* sheet.c */
void tpu_sheet_add(struct tpu_sheet *sheet, const char *name, enum tpu_result result,
		   const char *format, ...) TPU_PRINTF(4);
/* Passes with what is in good if problem is "", and else fails with it and the advice. */
void tpu_sheet_judge(struct tpu_sheet *sheet, const char *name, const char *good,
		     const char *problem, const char *advice);
/* Moves the findings into the report. */
void tpu_sheet_publish(struct tpu_sheet *sheet, struct tpu_selftest *test);

/* cubes.c: list is that of --cubes, or NULL. */
enum tpu_status tpu_selftest_choose(struct tpu_selftest *test, const char *list,
				    struct tpu_error *err);

/* reading.c: checks that change nothing. False if the fabric does not answer. */
bool tpu_selftest_read(struct tpu_selftest *test);
void tpu_selftest_check_hosts(struct tpu_selftest *test, bool any_job_ran);

/* plan.c: returns when every job has ended. */
void tpu_selftest_run_jobs(struct tpu_selftest *test);

/* trial.c */
void tpu_trial_run(struct tpu_trial *trial, struct tpu_selftest *test);
/* Runs a shell command, and empties it. The caller frees what it printed, which is never NULL. */
char *tpu_trial_shell(struct tpu_text *command, int64_t timeout_ms);

/* probe.c: runs the trial's probes as steps of its job. */
void tpu_trial_probe(struct tpu_trial *trial, const struct tpu_config *config);

/* traffic.c: judges the exchanges, and copies them to record unless that is NULL. */
void tpu_selftest_check_traffic(struct tpu_selftest *test, FILE *record);
