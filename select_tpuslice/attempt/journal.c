#include "select_tpuslice/attempt/journal.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "select_tpuslice/attempt/facts.h"
#include "select_tpuslice/slurm/jobs.h"

/* Of struct journal, and part of its name. The one of another format is left unread. */
#define FORMAT 2
/* An attempt takes about five. */
#define ENTRIES 4096
/* An unknown job that ended this shortly before the last entry was lost, not purged. */
#define UNSAVED_S 15

struct entry {
	_Atomic uint32_t job_id; /* written last; 0 while the rest is not whole */
	uint32_t array_task_id;
	time_t written;
	bool launched;
	bool step_failed;
	enum tpu_cause finished_by;
	uint32_t exit_code;
	struct tpu_attempt attempt;
	char hosts[256]; /* the batch host alone if the list is longer */
};

static struct journal {
	_Atomic uint32_t n_written;
	struct entry entries[ENTRIES];
} * journal;

/* Anyone can make a file in /dev/shm, so only one that is ours alone is believed. */
static struct journal *map(const char *name)
{
	int fd = shm_open(name, O_RDWR | O_CREAT, 0600);
	void *memory = MAP_FAILED;
	struct stat file;

	if (fd < 0)
		return NULL;
	errno = EPERM;
	if (fstat(fd, &file) == 0 && file.st_uid == geteuid() && !(file.st_mode & 0077) &&
	    (errno = posix_fallocate(fd, 0, sizeof(*journal))) == 0)
		memory = mmap(NULL, sizeof(*journal), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	return memory == MAP_FAILED ? NULL : memory;
}

/* Counted from the oldest. */
static const struct entry *entry_at(uint32_t first, uint32_t index)
{
	return &journal->entries[(first + index) % ENTRIES];
}

static bool is_last_of_its_job(uint32_t first, uint32_t index)
{
	for (uint32_t i = index + 1; i < ENTRIES; i++)
		if (entry_at(first, i)->job_id == entry_at(first, index)->job_id)
			return false;
	return true;
}

static void replay(void (*recall)(job_record_t *job))
{
	/* A recall adds entries, so the jobs are listed first. */
	uint32_t *job_ids = xcalloc(ENTRIES, sizeof(*job_ids));
	uint32_t first = journal->n_written;

	for (uint32_t i = 0; i < ENTRIES; i++) {
		const struct entry *entry = entry_at(first, i);

		if (!entry->job_id || !is_last_of_its_job(first, i))
			continue;
		if (find_job_record(entry->job_id))
			job_ids[i] = entry->job_id;
		else if (!entry->attempt.end ||
			 entry_at(first, ENTRIES - 1)->written - entry->written < UNSAVED_S)
			tpu_slurm_retire_job_id(entry->job_id);
	}
	for (uint32_t i = 0; i < ENTRIES; i++)
		if (job_ids[i])
			recall(find_job_record(job_ids[i]));
	xfree(job_ids);
}

void tpu_journal_open(void (*recall)(job_record_t *job))
{
	char name[64];

	if (journal)
		return;
	snprintf(name, sizeof(name), "/tpuslice-%d-%016" PRIx64, FORMAT,
		 tpu_hash(slurm_conf.state_save_location));
	journal = map(name);
	if (journal)
		replay(recall);
	else
		error("tpuslice: /dev/shm%s: %m; if slurmctld is killed, a job may run twice",
		      name);
}

static void add(const job_record_t *job, const struct tpu_job_record *record, struct entry entry)
{
	struct entry *slot;

	if (!journal || !record->history.count)
		return;
	entry.array_task_id = job->array_task_id;
	entry.written = time(NULL);
	entry.step_failed = job->derived_ec || *tpu_history_back(&record->history, 0)->failure.host;
	entry.attempt = *tpu_history_back(&record->history, 0);
	if (!job->nodes || !tpu_copy(entry.hosts, sizeof(entry.hosts), job->nodes))
		tpu_copy(entry.hosts, sizeof(entry.hosts), job->batch_host ? job->batch_host : "");
	slot = &journal->entries[journal->n_written++ % ENTRIES];
	slot->job_id = 0;
	*slot = entry;
	slot->job_id = job->job_id;
}

void tpu_journal_add(job_record_t *job, const struct tpu_job_record *record)
{
	bool finished = IS_JOB_FINISHED(job) && !tpu_recovery_is_restarting(&record->recovery);

	add(job, record,
	    (struct entry){ .finished_by = finished ? tpu_cause_of_state(job) : TPU_CAUSE_NONE,
			    .exit_code = tpu_job_leader(job)->exit_code });
}

void tpu_journal_add_launch(const job_record_t *job, const struct tpu_job_record *record)
{
	add(job, record, (struct entry){ .launched = true });
}

/* Job ids that were not saved are given out again, and a requeue renews the submit time. */
static bool is_about(const struct entry *entry, const job_record_t *job)
{
	return entry->job_id == job->job_id && entry->array_task_id == job->array_task_id &&
	       entry->written >= job->details->submit_time &&
	       entry->attempt.restart_count >= job->restart_cnt;
}

static bool is_ahead(const struct tpu_attempt *attempt, const struct tpu_attempt *of)
{
	return attempt->start > of->start || attempt->restart_count > of->restart_count ||
	       (attempt->ready && !of->ready) || (attempt->cause && !of->cause) ||
	       (attempt->end && !of->end);
}

struct tpu_recollection tpu_journal_recall(const job_record_t *job, struct tpu_history *history)
{
	const struct tpu_attempt *latest = tpu_history_back(history, 0);
	struct tpu_attempt saved = latest ? *latest : (struct tpu_attempt){ 0 };
	struct tpu_recollection recalled = { 0 };
	bool ended_by_itself = tpu_cause_may_hide_fault(saved.cause);
	bool found = false;

	for (uint32_t i = 0; i < ENTRIES; i++) {
		const struct entry *entry = entry_at(journal->n_written, i);
		struct tpu_attempt *known;

		if (!is_about(entry, job))
			continue;
		known = tpu_history_find(history, entry->attempt.restart_count);
		found |=
			!IS_JOB_FINISHED(job) || (ended_by_itself && tpu_job_may_requeue(job) &&
						  tpu_cause_is(entry->attempt.cause, TPU_RESTARTS));
		recalled.launched |=
			entry->launched && entry->attempt.restart_count == job->restart_cnt;
		recalled.step_failed |=
			entry->step_failed && entry->attempt.restart_count == job->restart_cnt;
		/* A finished job is revived only by a post-mortem, or for another attempt. */
		if (entry->finished_by || tpu_cause_is(entry->attempt.cause, TPU_RESTARTS) ||
		    !entry->attempt.end) {
			recalled.finished_by = entry->finished_by;
			recalled.exit_code = entry->exit_code;
		}
		if (!entry->attempt.end && *entry->hosts &&
		    (IS_JOB_PENDING(job) || entry->attempt.restart_count > job->restart_cnt))
			tpu_text_printf(&recalled.stray_hosts, "%s%s",
					recalled.stray_hosts.length ? "," : "", entry->hosts);
		*(known ? known : tpu_history_add(history)) = entry->attempt;
	}
	recalled.is_news = found && (recalled.finished_by || IS_JOB_FINISHED(job) ||
				     is_ahead(tpu_history_back(history, 0), &saved));
	return recalled;
}
