/* Finds out whether the whole attempt is silent, saves its stacks, and has it ended. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/client/job.h"
#include "lib/model/record/watchdog.h"
#include "tools/watchdog/watchdog.h"

#define ANSWER_MS 60000
#define RETRY_MS 5000
#define PATCH_TRIES 10
#define REPORT_MS 10000
#define REPORT_POLL_MS 10

/* It shares all that the job has, and needs nothing of the job's environment. */
static void ask_hosts(const struct tpu_job *job, char *question, struct tpu_text *answers)
{
	const char *slurm_conf = getenv("SLURM_CONF");
	char *nodes = tpu_format("--nodes=%u", job->n_hosts);
	char *tasks = tpu_format("--ntasks=%u", job->n_hosts);
	char *id = tpu_format("SLURM_JOB_ID=%u", job->het_leader ? job->het_leader : job->id);
	char *group = job->het_leader ? tpu_format("--het-group=%u", job->id - job->het_leader)
				      : tpu_strdup("--quiet");
	char *conf = slurm_conf ? tpu_format("SLURM_CONF=%s", slurm_conf) : NULL;
	char *self = realpath("/proc/self/exe", NULL);
	char srun[] = TPU_SLURM_PREFIX "/bin/srun";
	char name[] = "--job-name=" TPU_WATCHDOG_NAME;
	char probe[] = TPU_PROBE_VARIABLE "=1";
	char *argv[] = { srun,
			 name,
			 "--overlap",
			 group,
			 nodes,
			 tasks,
			 "--ntasks-per-node=1",
			 "--cpus-per-task=1",
			 "--cpu-bind=none",
			 "--gres=none",
			 "--mpi=none",
			 "--input=none",
			 "--chdir=/",
			 "--kill-on-bad-exit=0",
			 "--tpu-framework=none",
			 self,
			 question,
			 NULL };
	char *environment[] = { probe, "PATH=/usr/bin:/bin", id, conf, NULL };

	tpu_text_clear(answers);
	tpu_program_read(argv, environment, false, ANSWER_MS, answers);
	free(nodes);
	free(tasks);
	free(id);
	free(group);
	free(conf);
	free(self);
}

/* The shortest of any host; -1 unless each has answered. */
static int64_t shared_silence_ms(const char *answers, uint32_t n_hosts)
{
	int64_t shortest_ms = INT64_MAX;

	for (const char *line = answers; *line;
	     line = strchrnul(line, '\n'), line += *line != '\0') {
		const char *number = tpu_starts_with(line, TPU_HOST_LINE)
					     ? strchr(line + strlen(TPU_HOST_LINE), ' ')
					     : NULL;

		if (number) {
			shortest_ms = MIN(shortest_ms, strtoll(number, NULL, 10));
			n_hosts--;
		}
	}
	return n_hosts == 0 ? shortest_ms : -1;
}

/* This host may have had output while we waited. */
static int64_t ask(struct tpu_watch *watch, const struct tpu_job *job, char *question,
		   struct tpu_text *answers)
{
	int64_t theirs_ms, ours_ms;

	ask_hosts(job, question, answers);
	theirs_ms = shared_silence_ms(tpu_text_peek(answers), job->n_hosts);
	ours_ms = tpu_sentry_look(watch);
	return MIN(theirs_ms, ours_ms);
}

/* Through a child, since the job's output may lie on the file system that it hangs on. */
static void report(const struct tpu_watch *watch, const char *detail, const char *stacks)
{
	int64_t deadline_ms = tpu_now_ms() + REPORT_MS;
	pid_t pid = fork();

	if (pid == 0)
		_exit(dprintf(watch->output, "tpuslice: job %u is %s\n%s", watch->job_id, detail,
			      stacks) < 0);
	while (pid > 0 && waitpid(pid, NULL, WNOHANG) == 0 && tpu_now_ms() < deadline_ms)
		tpu_sleep_ms(REPORT_POLL_MS);
}

static void end_attempt(const struct tpu_watch *watch, const char *answers, int64_t silence_ms)
{
	struct tpu_patch patch = { watch->restart_count, TPU_CAUSE_HANG,
				   .hung_s = silence_ms / 1000 };
	struct tpu_text stacks = { 0 };
	struct tpu_odd_rank odd = tpu_stacks_group(answers, &stacks);
	int length = snprintf(patch.detail, sizeof(patch.detail),
			      "hung: no output or heartbeat for %u s", watch->limit_s);

	if (*odd.rank)
		snprintf(patch.detail + length, sizeof(patch.detail) - length,
			 "; rank %s on %s stands out", odd.rank, odd.host);
	tpu_copy(patch.suspects, sizeof(patch.suspects), odd.host);
	report(watch, patch.detail, tpu_text_peek(&stacks));
	tpu_text_clear(&stacks);
	/* Our own report counts as output, so a failure here would cost the whole time again. */
	for (int i = 0; i < PATCH_TRIES && tpu_job_patch_own(watch->job_id, &patch, NULL) == TPU_IO;
	     i++)
		tpu_sleep_ms(RETRY_MS);
}

void tpu_inquire(struct tpu_watch *watch)
{
	struct flock turn = { .l_type = F_WRLCK, .l_whence = SEEK_SET };
	int64_t limit_ms = watch->limit_s * INT64_C(1000);
	struct tpu_text answers = { 0 };
	struct tpu_job job = { 0 };
	int64_t silence_ms = -1;
	int lock;

	if (tpu_now_ms() < watch->next_inquiry_ms)
		return;
	/* Several steps may lead on one host. */
	lock = open(watch->heartbeat, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (lock >= 0 && fcntl(lock, F_OFD_SETLK, &turn) == 0 &&
	    tpu_job_load_attempt(watch->job_id, watch->restart_count, &job, NULL) == TPU_OK &&
	    job.state == TPU_JOB_RUNNING && job.record.recovery.phase == TPU_PHASE_RUNNING)
		silence_ms = ask(watch, &job, "silence", &answers);
	/* Reading a stack stops the process for a moment, so only a hung job's are read. */
	if (silence_ms >= limit_ms)
		silence_ms = ask(watch, &job, "stacks", &answers);
	if (silence_ms >= limit_ms)
		end_attempt(watch, tpu_text_peek(&answers), silence_ms);
	watch->next_inquiry_ms =
		tpu_now_ms() + (silence_ms < 0 ? MAX(RETRY_MS, limit_ms / 4)
					       : limit_ms - MIN(silence_ms, limit_ms));
	if (lock >= 0)
		close(lock);
	tpu_text_clear(&answers);
	tpu_job_clear(&job);
}
