#include "lib/reconcile/gate.h"

#include <stdlib.h>
#include <string.h>

#include "lib/model/record/tether.h"

/* Covers the gate's epilogs and a pass of the scheduler. */
#define CLAIM_S 180
/* The head lowers the limits of its pending jobs one after another. */
#define SLACK_MINUTES 1

bool tpu_job_is_gate(const struct tpu_job *job)
{
	struct tpu_tether tether;

	return tpu_tether_parse(job->comment, &tether) &&
	       strcmp(job->comment, tpu_tether_say(tether, TPU_TETHER_GATE).text) == 0;
}

/* A pending job has no limit until it starts, if it takes its partition's. */
static bool ends_no_later(const struct tpu_job *job, const struct tpu_job *gate)
{
	return !gate->time_limit_minutes ||
	       job->time_limit_minutes <= gate->time_limit_minutes + SLACK_MINUTES;
}

/* Comments are a user's text, so a job gets no more than the gate has waited for. */
static bool may_inherit(const struct tpu_job *job, const struct tpu_job *gate,
			struct tpu_tether head)
{
	const struct tpu_job_record *record = &job->record;
	struct tpu_target one = { gate->record.grant.shape, 1, 1 };

	return job->state == TPU_JOB_PENDING && job->priority && job->user == gate->user &&
	       job->has_record && !record->history.count && !record->claim.hosts &&
	       tpu_tether_word(job->comment, head) && tpu_target_equal(record->target, one) &&
	       record->request.generation == gate->record.request.generation &&
	       strcmp(job->account, gate->account) == 0 && ends_no_later(job, gate);
}

enum tpu_status tpu_gate_open(const struct tpu_site *site, const struct tpu_job *gate,
			      struct tpu_error *err)
{
	const struct tpu_grant *grant = &gate->record.grant;
	struct tpu_note notes[TPU_MAX_SLICES];
	struct tpu_tether head;
	enum tpu_status status;
	struct tpu_jobs jobs;
	uint32_t n_notes = 0;

	tpu_tether_parse(gate->comment, &head);
	if (tpu_jobs_load(&jobs, err))
		return err->code;
	for (size_t i = 0; i < jobs.count && n_notes < grant->n_slices; i++) {
		if (!may_inherit(&jobs.items[i], gate, head))
			continue;
		notes[n_notes] = (struct tpu_note){ jobs.items[i].id,
						    .handed = { grant->slices[n_notes].hosts,
								.until = time(NULL) + CLAIM_S } };
		n_notes++;
	}
	tpu_jobs_clear(&jobs);
	status = n_notes ? tpu_jobs_annotate(gate->id, notes, n_notes, err) : TPU_OK;
	if (status != TPU_OK)
		return status;
	/* Slurm kills the prolog of a job that is cancelled. */
	tpu_site_log(site, gate->id, "handed %s to %u slices of job %u", gate->hosts, n_notes,
		     head.job_id);
	if (tpu_job_cancel(gate->id, err))
		return err->code;
	return tpu_fail(err, TPU_NOT_FOUND, "job %u has handed its hosts over", gate->id);
}
