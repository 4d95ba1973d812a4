#include "select_tpuslice/state/job.h"

#include "select_tpuslice/state/allocations.h"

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

void tpu_job_store(job_record_t *job, const struct tpu_job_record *record)
{
	tpu_comment_set_record(&job->admin_comment, record);

	last_job_update = time(NULL);
	tpu_allocations_note(job);
}

void tpu_job_setenv(job_record_t *job, const char *name, const char *format, ...)
{
	job_details_t *details = job->details;
	size_t length = strlen(name);
	char value[1024];
	va_list args;
	size_t slot;

	va_start(args, format);
	vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	for (slot = 0; slot < details->env_cnt; slot++) {
		if (strncmp(details->env_sup[slot], name, length) == 0 &&
		    details->env_sup[slot][length] == '=')
			break;
	}
	if (slot == details->env_cnt)
		xrecalloc(details->env_sup, ++details->env_cnt + 1, sizeof(char *));
	xfree(details->env_sup[slot]);
	details->env_sup[slot] = xstrdup_printf("%s=%s", name, value);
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
