#include "lib/reconcile/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/reconcile/post_mortem.h"

#define LEDGER_NAME "totals.json"
#define MAX_BYTES 65536
#define LOCK_WAIT_MS 10000
#define RETRY_MS 2

static bool lock(int fd, int kind)
{
	int64_t deadline_ms = tpu_now_ms() + LOCK_WAIT_MS;

	while (flock(fd, kind | LOCK_NB) != 0) {
		if (errno != EWOULDBLOCK || tpu_now_ms() >= deadline_ms)
			return false;
		tpu_sleep_ms(RETRY_MS);
	}
	return true;
}

static enum tpu_status add_stored(const char *path, struct tpu_totals *totals,
				  struct tpu_error *err)
{
	char *text;
	enum tpu_status status = tpu_file_read(path, MAX_BYTES, &text, NULL, err);

	if (status == TPU_OK)
		tpu_totals_parse(totals, text);
	free(text);
	return status;
}

/* A script may run twice for one attempt, and what it did is counted the first time. */
static void add_to_ledger(const struct tpu_site *site, const struct tpu_job *job, const char *what,
			  struct tpu_totals *totals)
{
	const struct tpu_attempt *attempt = tpu_history_back(&job->record.history, 0);
	char *event = tpu_format("%s %u %u %lld", what, job->id, job->record.grant.restart_count,
				 attempt ? (long long)attempt->start : 0);
	char *path = tpu_format("%s/" LEDGER_NAME, site->controller.state_directory);
	int fd = tpu_site_open_file(site, LEDGER_NAME, 0);
	bool sound = fd >= 0 && lock(fd, LOCK_EX) && add_stored(path, totals, NULL) == TPU_OK;

	if (sound && tpu_totals_count_once(totals, event)) {
		char *text = tpu_totals_format(totals);

		sound = write(fd, text, strlen(text)) >= 0 &&
			ftruncate(fd, (off_t)strlen(text)) == 0;
		free(text);
	}
	if (!sound)
		tpu_site_log(site, 0,
			     "cannot update " LEDGER_NAME ", so the metrics miss an event");
	if (fd >= 0)
		close(fd);
	free(event);
	free(path);
}

void tpu_ledger_count_start(const struct tpu_site *site, const struct tpu_job *job, int64_t form_ms)
{
	struct tpu_totals totals = { 0 };

	tpu_totals_start(&totals, &job->record, form_ms, time(NULL));
	if (!job->restart_count && job->eligible_time && job->start_time >= job->eligible_time)
		tpu_totals_time(&totals, TPU_TIME_QUEUE,
				(job->start_time - job->eligible_time) * 1000);
	add_to_ledger(site, job, "start", &totals);
}

void tpu_ledger_count_end(const struct tpu_site *site, const struct tpu_job *job)
{
	const struct tpu_attempt *attempt = tpu_history_back(&job->record.history, 0);
	struct tpu_totals totals = { 0 };
	struct tpu_job fresh = { 0 };

	/* The epilog may just have found the hardware to blame. */
	if (attempt && tpu_job_may_hide_fault(job) && tpu_job_load(job->id, &fresh, NULL) == TPU_OK)
		attempt = tpu_history_back(&fresh.record.history, 0);
	if (attempt && attempt->cause) {
		totals.counters[TPU_COUNT_CAUSES + attempt->cause]++;
		add_to_ledger(site, job, "end", &totals);
	}
	tpu_job_clear(&fresh);
}

void tpu_ledger_count_deform(const struct tpu_site *site, const struct tpu_job *job,
			     enum tpu_status status, int64_t deform_ms)
{
	struct tpu_totals totals = { 0 };

	if (status == TPU_OK)
		tpu_totals_time(&totals, TPU_TIME_DEFORM, deform_ms);
	else
		totals.counters[TPU_COUNT_DEFORM_FAILURES]++;
	add_to_ledger(site, job, status == TPU_OK ? "deform" : "failed deform", &totals);
}

enum tpu_status tpu_ledger_read(const char *state_directory, struct tpu_totals *totals,
				struct tpu_error *err)
{
	char *path = tpu_format("%s/" LEDGER_NAME, state_directory);
	enum tpu_status status = TPU_OK;
	int fd;

	*totals = (struct tpu_totals){ 0 };
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd >= 0 && lock(fd, LOCK_SH))
		status = add_stored(path, totals, err);
	else if (errno != ENOENT || access(state_directory, X_OK) != 0)
		status = tpu_fail(err, TPU_IO, "cannot read %s: %s", path, strerror(errno));
	if (fd >= 0)
		close(fd);
	free(path);
	return status;
}
