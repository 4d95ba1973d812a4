#include "spank_tpu/failure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <signal.h>
#include <slurm/slurm.h>

#include "lib/base/clock.h"
#include "lib/client/controller.h"
#include "lib/model/record/watchdog.h"
#include "spank_tpu/command_line.h"
#include "spank_tpu/handover.h"

#define ATTEMPT_VARIABLE "SLURM_TPUSLICE_ATTEMPT"
#define ONE_RUNTIME_VARIABLE "SLURM_TPUSLICE_ONE_RUNTIME"

/* Long enough for slurmctld to restart. */
#define MAX_TRIES 12
#define RETRY_MS 2000

static bool opted_out; /* in srun */

/* In slurmstepd. */
static struct {
	bool is_known;
	bool is_reported;
	bool script_may_restart;
	uint32_t restart_count;
} attempt;

/* Sets opted_out as Slurm would, where the last word wins. */
static bool take_word(const char *word, const void *unused)
{
	const char *value = NULL;

	(void)unused;
	if (tpu_word_is_option(word, "kill-on-bad-exit", 1))
		value = strchr(word, '=') ? strchr(word, '=') + 1 : "";
	else if (word[0] == '-' && word[1] != '-')
		value = word + 1 + strspn(word + 1, "EHklOQsuvX");
	if (value && word[1] != '-')
		value = *value == 'K' ? value + 1 : NULL;
	if (value)
		opted_out = *value == '0';
	return false;
}

void tpu_failure_read_options(void)
{
	const char *inherited = getenv("SLURM_KILL_BAD_EXIT");

	opted_out = inherited && *inherited == '0';
	/* Slurm has just parsed them with getopt, which stopped at the user's program. */
	tpu_words_any(optind - 1, take_word, NULL);
}

void tpu_failure_describe(const struct tpu_job *job, bool is_whole_step)
{
	char count[sizeof("4294967295")];

	snprintf(count, sizeof(count), "%u", job->restart_count);
	setenv(ATTEMPT_VARIABLE, count, 1);
	if (is_whole_step && !opted_out && job->record.request.framework != TPU_FRAMEWORK_NONE)
		setenv(ONE_RUNTIME_VARIABLE, "1", 1);
}

void tpu_failure_note_job(const struct tpu_job *job)
{
	const struct tpu_job_record *record = &job->record;

	attempt.is_known = record->grant.n_slices;
	attempt.restart_count = job->restart_count;
	attempt.script_may_restart =
		record->request.restarts.max ||
		!tpu_shape_equal(record->grant.shape, record->request.topology);
}

/* Someone may have signalled the job, and the ranks that catch the signal be saving. */
static bool is_request_to_save(int status)
{
	return status == 128 + SIGTERM || status == 128 + SIGINT || status == 128 + SIGUSR1 ||
	       status == 128 + SIGUSR2;
}

void tpu_failure_report(spank_t spank)
{
	const char *count = tpu_step_variable(spank, ATTEMPT_VARIABLE);
	const char *host = tpu_step_variable(spank, "SLURMD_NODENAME");
	struct tpu_patch patch = { .restart_count = attempt.is_known || !count
							    ? attempt.restart_count
							    : strtoul(count, NULL, 10) };
	uint32_t job_id = 0, step = 0, n_tasks = 0;
	int status = 0;

	spank_get_item(spank, S_TASK_EXIT_STATUS, &status);
	spank_get_item(spank, S_JOB_ID, &job_id);
	spank_get_item(spank, S_JOB_STEPID, &step);
	if (!status || attempt.is_reported || !(count || attempt.is_known) || !host ||
	    tpu_step_variable(spank, TPU_PROBE_VARIABLE))
		return;
	status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	if (step == SLURM_BATCH_SCRIPT && attempt.script_may_restart) {
		patch.cause = TPU_CAUSE_CRASH;
		patch.status = status;
		snprintf(patch.detail, sizeof(patch.detail), "the script ended with status %d",
			 status);
	} else if (step <= SLURM_MAX_NORMAL_STEP_ID) {
		patch.failure = (struct tpu_failure){ .step = step, .status = status };
		spank_get_item(spank, S_TASK_GLOBAL_ID, &patch.failure.rank);
		tpu_copy(patch.failure.host, sizeof(patch.failure.host), host);
		spank_get_item(spank, S_JOB_TOTAL_TASK_COUNT, &n_tasks);
		patch.ends_step = n_tasks > 1 && tpu_step_variable(spank, ONE_RUNTIME_VARIABLE) &&
				  !is_request_to_save(status);
	} else {
		return;
	}
	attempt.is_reported = true;
	tpu_slurm_adopt();
	for (int n_tries = 1; tpu_job_patch(job_id, &patch, NULL) == TPU_IO &&
			      (patch.cause || patch.ends_step) && n_tries < MAX_TRIES;
	     n_tries++)
		tpu_sleep_ms(RETRY_MS);
}
