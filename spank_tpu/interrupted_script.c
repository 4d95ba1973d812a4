#include "spank_tpu/interrupted_script.h"

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <slurm/slurm.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spank_tpu/handover.h"
#include "spank_tpu/interruption.h"

static const char *const shells[] = { "sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh" };

static struct {
	uint32_t job_id; /* 0 in any other step, and in a job without slices */
	pid_t pid;       /* also its process group */
	sem_t started;
} script;

static bool is_shell(pid_t pid)
{
	char link[sizeof("/proc/4294967295/exe")];
	char program[PATH_MAX] = "";
	char *name;

	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	if (readlink(link, program, sizeof(program) - 1) < 0)
		return true;
	name = basename(program);
	/* After a package upgrade it reads "bash (deleted)". */
	name[strcspn(name, " ")] = '\0';
	for (size_t i = 0; i < TPU_COUNT(shells); i++)
		if (strcmp(name, shells[i]) == 0)
			return true;
	return false;
}

/*
 * A shell is killed, or Slurm's SIGCONT at the end would let it run on. Anything else, such as
 * `exec srun` or a Python script, is the work itself, and needs to run for its checkpoint.
 */
static void *answer_stops(void *unused)
{
	struct tpu_interruption interruption;
	siginfo_t child;

	while (sem_wait(&script.started) != 0)
		continue;
	while (TEMP_FAILURE_RETRY(waitid(P_PID, script.pid, &child, WSTOPPED)) == 0) {
		if (!tpu_interruption_open(&interruption, script.job_id))
			continue;
		/* Once it has been reaped, the number may be another's. */
		if (waitid(P_PID, script.pid, &child, WEXITED | WNOHANG | WNOWAIT) == 0)
			kill(script.pid, is_shell(script.pid) ? SIGKILL : SIGCONT);
		tpu_interruption_close(&interruption);
	}
	return unused;
}

/* With contain_spank the later hooks run in a process that shares only slurmstepd's memory. */
void tpu_batch_script_expect(spank_t spank)
{
	uint32_t step_id = 0;
	pthread_t thread;

	spank_get_item(spank, S_JOB_STEPID, &step_id);
	if (step_id != SLURM_BATCH_SCRIPT ||
	    !tpu_may_have_slices(tpu_step_variable(spank, "TPUSLICE_NAME"),
				 tpu_step_variable(spank, "SLURM_HET_SIZE")))
		return;
	spank_get_item(spank, S_JOB_ID, &script.job_id);
	sem_init(&script.started, 0, 0);
	if (pthread_create(&thread, NULL, answer_stops, NULL) == 0)
		pthread_detach(thread);
}

void tpu_batch_script_started(spank_t spank)
{
	if (script.job_id && spank_get_item(spank, S_TASK_PID, &script.pid) == ESPANK_SUCCESS)
		sem_post(&script.started);
}

static bool has_processes(void)
{
	return killpg(script.pid, 0) == 0;
}

/* slurmctld itself sees warned steps end. */
static bool work_has_ended(const struct tpu_interruption *interruption)
{
	const struct tpu_recovery *recovery = &interruption->job.record.recovery;

	if (recovery->warning == TPU_WARNING_NONE)
		return recovery->phase != TPU_PHASE_WARNING && !has_processes();
	return recovery->warning == TPU_WARNING_SCRIPT;
}

/* On return slurmstepd kills what is left, and reports the script's status as the job's. */
void tpu_batch_script_ended(void)
{
	struct tpu_interruption interruption;
	struct tpu_patch patch = { .script_ended = true };
	bool reported = false;

	if (script.pid <= 0 || !tpu_interruption_open(&interruption, script.job_id))
		return;
	patch.restart_count = interruption.attempt.restart_count;
	patch.cause = interruption.attempt.cause;
	do {
		if (!reported && work_has_ended(&interruption))
			reported = tpu_job_patch(interruption.job.id, &patch, NULL) == TPU_OK;
	} while (tpu_interruption_lasts(&interruption));
	tpu_interruption_close(&interruption);
}
