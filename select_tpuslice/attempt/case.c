#include "select_tpuslice/attempt/case.h"

#include "select_tpuslice/state/job.h"
#include "src/slurmctld/state_save.h"

#define PREFIX "tpuslice: "

bool tpu_case_open(struct tpu_case *self, job_record_t *job)
{
	*self = (struct tpu_case){ .job = job, .cluster = tpu_cluster(), .now = time(NULL) };
	if (!self->cluster || !job->details || !tpu_job_record_present(job->admin_comment) ||
	    tpu_job_record_read(job->admin_comment, &self->record, NULL) != TPU_OK)
		return false;
	self->attempt = tpu_history_back(&self->record.history, 0);
	if (!self->attempt)
		tpu_case_close(self);
	return self->attempt;
}

void tpu_case_close(struct tpu_case *self)
{
	tpu_job_record_clear(&self->record);
}

void tpu_case_store(struct tpu_case *self)
{
	tpu_job_store(self->job, &self->record);
	schedule_job_save();
}

void tpu_case_hold(struct tpu_case *self, bitstr_t *nodes, time_t until)
{
	char *names = nodes && bit_ffs(nodes) >= 0 ? bitmap2node_name(nodes) : NULL;

	free(self->record.hold.hosts);
	self->record.hold = (struct tpu_hold){ names ? tpu_strdup(names) : NULL, until };
	xfree(names);
}

void tpu_job_comment(job_record_t *job, const char *text)
{
	if (job->system_comment && *job->system_comment &&
	    !tpu_starts_with(job->system_comment, PREFIX))
		return;
	xfree(job->system_comment);
	if (text)
		job->system_comment = xstrdup_printf(PREFIX "%s", text);
	last_job_update = time(NULL);
}

void tpu_job_tell(job_record_t *job, const char *format, ...)
{
	char line[TPU_ERROR_MAX] = PREFIX;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line + strlen(PREFIX), sizeof(line) - strlen(PREFIX), format, arguments);
	va_end(arguments);
	srun_user_message(tpu_job_leader(job), line);
}

bool tpu_job_may_requeue(const job_record_t *job)
{
	return job->batch_flag && job->details->requeue;
}

job_record_t *tpu_job_leader(job_record_t *job)
{
	job_record_t *leader = job->het_job_id ? find_job_record(job->het_job_id) : NULL;

	return leader ? leader : job;
}

void tpu_job_for_each_component(job_record_t *job, ListForF call, void *argument)
{
	list_t *components = tpu_job_leader(job)->het_job_list;

	if (components)
		list_for_each(components, call, argument);
	else
		call(job, argument);
}
