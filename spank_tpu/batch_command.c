#include "spank_tpu/batch_command.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/client/controller.h"
#include "spank_tpu/command_line.h"
#include "spank_tpu/interruption.h"

#define FIRST_PAUSE_MS 500
#define LONGEST_PAUSE_MS 10000

static uint32_t parent_id;
static int slurms_status;
static uint32_t waiter; /* 0 without --wait */

static void note_status(int status, void *unused)
{
	(void)unused;
	slurms_status = status;
}

void tpu_sbatch_begin(uint32_t job_id)
{
	parent_id = job_id;
	/* Runs before the handler in which sbatch ends its plugins. */
	on_exit(note_status, NULL);
	unsetenv("SLURM_SPANK_" TPU_WAITER_VARIABLE);
}

/* $0 is Slurm's copy of the script. */
static bool names_script(const char *word, const void *command)
{
	struct stat named, script;

	return strcmp(basename(word), "slurm_script") == 0 ||
	       (stat(word, &named) == 0 && stat(command, &script) == 0 &&
		named.st_dev == script.st_dev && named.st_ino == script.st_ino);
}

/* With --tpu-signal, the script can tell our warning from that of its time limit. */
static enum tpu_status refuse_resubmission(struct tpu_shape shape, struct tpu_error *err)
{
	struct tpu_interruption parent;
	enum tpu_status status = TPU_OK;
	const struct tpu_request *request = &parent.job.record.request;

	if (!parent_id || !tpu_interruption_open(&parent, parent_id))
		return TPU_OK;
	if (tpu_cause_is(parent.attempt.cause, TPU_WARNS) && parent.job.requeue &&
	    !request->signal &&
	    (tpu_shape_equal(shape, request->topology) ||
	     tpu_words_any(INT_MAX, names_script, parent.job.command)))
		status = tpu_fail(
			err, TPU_CONFLICT,
			"not submitted: job %u was warned (%.200s) and restarts by itself, so this "
			"would run it twice; --tpu-signal gives such warnings a signal of their "
			"own",
			parent_id, parent.attempt.detail);
	tpu_interruption_close(&parent);
	return status;
}

static bool asks_to_wait(const char *word, const void *unused)
{
	(void)unused;
	return strcmp(word, "--wait") == 0 || strcmp(word, "-W") == 0;
}

enum tpu_status tpu_sbatch_prepare(spank_t spank, struct tpu_shape shape, struct tpu_error *err)
{
	char text[sizeof("4294967295")];

	if (!waiter && (getenv("SBATCH_WAIT") || tpu_words_any(INT_MAX, asks_to_wait, NULL)) &&
	    getrandom(&waiter, sizeof(waiter), 0) != sizeof(waiter))
		waiter = 0;
	snprintf(text, sizeof(text), "%u", waiter);
	if (waiter)
		spank_job_control_setenv(spank, TPU_WAITER_VARIABLE, text, 1);
	return refuse_resubmission(shape, err);
}

struct tally {
	bool is_open; /* one of the jobs has restarted and is not over, or its end may be taken back
		       */
	bool has_turned; /* Slurm's sbatch may have seen an end that did not stand */
	int status; /* the worst that stands; slurmctld may forget a job before the last has ended
		     */
};

/* A first attempt that is not over shows that the word was the script's, and sbatch has not waited.
 */
static void count(const struct tpu_job *job, struct tally *tally)
{
	bool goes_on = job->state == TPU_JOB_PENDING || tpu_job_holds_hosts(job);

	tally->has_turned |= job->restart_count || job->state == TPU_JOB_NODE_FAIL;
	if (goes_on ? job->restart_count : job->completing && tpu_job_may_hide_fault(job))
		tally->is_open = true;
	else if (!goes_on)
		tally->status =
			MAX(tally->status, MAX(job->exit_status, job->state != TPU_JOB_COMPLETED));
	/* The failure that Slurm saw may be that of a task which is forgotten by now. */
	if (job->array.job_id)
		tally->status = MAX(tally->status, slurms_status);
}

void tpu_sbatch_end(void)
{
	struct tally tally = { .is_open = waiter };

	for (int64_t pause_ms = 0; tally.is_open;
	     pause_ms = MIN(MAX(pause_ms * 3 / 2, FIRST_PAUSE_MS), LONGEST_PAUSE_MS)) {
		struct tpu_jobs jobs;
		bool is_known = false;

		tpu_sleep_ms(pause_ms);
		tpu_slurm_adopt();
		if (tpu_jobs_load_own(&jobs, NULL) != TPU_OK && pause_ms)
			continue;
		tally.is_open = false;
		for (size_t i = 0; i < jobs.count; i++) {
			if (jobs.items[i].record.waiter == waiter) {
				is_known = true;
				count(&jobs.items[i], &tally);
			}
		}
		tally.has_turned &= is_known;
		tpu_jobs_clear(&jobs);
	}
	if (tally.has_turned)
		_exit(tally.status);
}
