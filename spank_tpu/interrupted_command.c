#include "spank_tpu/interrupted_command.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/policy/recovery/story.h"
#include "spank_tpu/batch_command.h"
#include "spank_tpu/interruption.h"

static pid_t command_pid;
static uint32_t enclosing_job_id; /* whose script or shell runs this command */
static uint32_t step_job_id;
static uint32_t step_id = UINT32_MAX;

/* 0 unless the job may have slices. */
static uint32_t job_of_environment(void)
{
	const char *text = getenv("SLURM_JOB_ID");
	uint64_t id;

	if (!tpu_may_have_slices(getenv("TPUSLICE_NAME"), getenv("SLURM_HET_SIZE")) || !text ||
	    !tpu_parse_number(text, UINT32_MAX, &id))
		return 0;
	return id;
}

void tpu_command_begin(void)
{
	command_pid = getpid();
	enclosing_job_id = job_of_environment();
	tpu_sbatch_begin(enclosing_job_id);
}

void tpu_command_note_job(spank_t spank)
{
	if (!step_job_id)
		spank_get_item(spank, S_JOB_ID, &step_job_id);
	spank_get_item(spank, S_JOB_STEPID, &step_id);
}

static void tell(const struct tpu_interruption *interruption)
{
	dprintf(STDERR_FILENO, "tpuslice: job %u was interrupted: %s\n", interruption->job.id,
		interruption->attempt.detail);
}

/* srun would give the status of the tasks that were killed, and not that of the one that failed. */
static bool is_interrupted(struct tpu_interruption *interruption, uint32_t job_id)
{
	const struct tpu_failure *failure = &interruption->failure;

	if (tpu_interruption_open(interruption, job_id))
		return true;
	if (!failure->ended_step || failure->step != step_id)
		return false;
	dprintf(STDERR_FILENO,
		"tpuslice: %s, so the other ranks were killed; --kill-on-bad-exit=0 lets them run "
		"on\n",
		tpu_failure_words(failure).text);
	_exit(failure->status);
}

/*
 * Whatever srun returned, the line after it would run. So it waits, while other steps may still be
 * saving, and then takes its callers with it. An interactive shell is in a group of its own.
 */
static void end_script(uint32_t job_id)
{
	struct tpu_interruption interruption;

	if (!is_interrupted(&interruption, job_id))
		return;
	if (tpu_interruption_spares_script(&interruption)) {
		tpu_interruption_close(&interruption);
		return;
	}
	signal(SIGTERM, SIG_IGN);
	tell(&interruption);
	while (tpu_interruption_lasts(&interruption))
		continue;
	kill(0, SIGKILL);
}

static void fail_command(uint32_t job_id)
{
	struct tpu_interruption interruption;

	if (!job_id || !is_interrupted(&interruption, job_id))
		return;
	tell(&interruption);
	_exit(EXIT_FAILURE);
}

void tpu_command_end(void)
{
	bool is_srun = spank_context() == S_CTX_LOCAL;

	if (getpid() != command_pid)
		return;
	fflush(NULL);
	tpu_sbatch_end();
	if (is_srun && enclosing_job_id)
		end_script(enclosing_job_id);
	else if (is_srun)
		fail_command(step_job_id);
	/* salloc has put its job into its own environment. */
	else if (job_of_environment() != enclosing_job_id)
		fail_command(job_of_environment());
}
