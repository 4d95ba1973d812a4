#include "select_tpuslice/state/job.h"

#include "lib/model/record/notes.h"
#include "select_tpuslice/slurm/jobs.h"

/* Jobs that ask for the same thing have the same comment, and share an entry. */
#define CACHE_ENTRIES 64

static struct cached {
	char *comment;
	struct tpu_job_record record;
} cache[CACHE_ENTRIES];

static void forget(struct cached *entry)
{
	xfree(entry->comment);
	tpu_job_record_clear(&entry->record);
}

const struct tpu_job_record *tpu_job_peek(const job_record_t *job)
{
	static struct cached *entry = cache;

	if (!tpu_job_record_present(job->admin_comment))
		return NULL;
	if (xstrcmp(entry->comment, job->admin_comment) != 0)
		entry = &cache[tpu_hash(job->admin_comment) % CACHE_ENTRIES];
	if (xstrcmp(entry->comment, job->admin_comment) != 0) {
		forget(entry);
		if (tpu_job_record_read(job->admin_comment, &entry->record, NULL) != TPU_OK)
			return NULL;
		entry->comment = xstrdup(job->admin_comment);
	}
	return &entry->record;
}

void tpu_job_cache_clear(void)
{
	for (size_t i = 0; i < CACHE_ENTRIES; i++)
		forget(&cache[i]);
}

void tpu_comment_set_record(char **comment, const struct tpu_job_record *record)
{
	char *written = tpu_job_record_write(*comment, record);

	xfree(*comment);
	*comment = xstrdup(written);
	free(written);
}

bool tpu_job_store(job_record_t *job, const struct tpu_job_record *record)
{
	char *written = tpu_job_record_write(job->admin_comment, record);
	bool changes = xstrcmp(written, job->admin_comment) != 0;

	if (changes)
		tpu_slurm_set_admin_comment(job, xstrdup(written));
	free(written);
	return changes;
}

void tpu_job_comment(job_record_t *job, const char *text)
{
	const char *old = job->system_comment ? job->system_comment : "";

	if (*old ? tpu_system_comment_is_ours(old) : text != NULL)
		tpu_slurm_set_system_comment(job, xstrdup(text));
}

time_t tpu_job_duration_s(const job_record_t *job)
{
	uint32_t minutes = job->time_limit;

	if (minutes == NO_VAL && job->part_ptr)
		minutes = job->part_ptr->default_time != NO_VAL ? job->part_ptr->default_time
								: job->part_ptr->max_time;
	return minutes >= NO_VAL ? YEAR_SECONDS : (time_t)minutes * 60;
}

static int has_higher_tier(void *partition, void *than)
{
	return ((part_record_t *)partition)->priority_tier > ((part_record_t *)than)->priority_tier;
}

bool tpu_job_is_preemptable(job_record_t *job)
{
	if (!job->part_ptr || !slurm_preemption_enabled() ||
	    !(slurm_job_preempt_mode(job) & (PREEMPT_MODE_REQUEUE | PREEMPT_MODE_CANCEL)))
		return false;
	/* The cluster's PreemptMode is also that of jobs that nothing outranks. */
	if (xstrstr(slurm_conf.preempt_type, "qos"))
		return job->qos_ptr && job->qos_ptr->preempt_mode;
	return list_find_first(part_list, has_higher_tier, job->part_ptr);
}

struct tpu_standing tpu_job_standing(const job_record_t *job, bool recovering)
{
	uint32_t tier = job->part_ptr ? job->part_ptr->priority_tier : 0;

	return (struct tpu_standing){
		/* Slurm schedules the jobs of a reservation before all others. */
		.tier = job->resv_name ? UINT32_MAX : tier,
		.priority = job->priority,
		.since = MAX(job->details->submit_time, job->details->begin_time),
		.recovering = recovering,
	};
}
