#include "spank_tpu/handover.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/client/controller.h"
#include "lib/client/job.h"
#include "lib/model/config/generations.h"
#include "lib/policy/taskenv/variables.h"
#include "spank_tpu/coordinator.h"
#include "spank_tpu/failure.h"
#include "spank_tpu/fence.h"
#include "spank_tpu/watchdog.h"

#define HANDOVER_PREFIX "SLURM_TPUSLICE_"
#define GRANT_PREFIX HANDOVER_PREFIX "GRANT_" /* and the id of the job or component */
#define ASK_VARIABLE HANDOVER_PREFIX "ASK"
#define REFUSAL_VARIABLE HANDOVER_PREFIX "REFUSAL"
#define NO_SLICE "none"

struct variable_name {
	char text[64];
};

/* In srun. */
static struct {
	bool expects_slice;
	uint32_t n_components;
	struct tpu_shape shape;
	enum tpu_framework framework;
} asked;

/* In slurmstepd, if it had to ask. */
static struct {
	char *record;
	struct tpu_error err;
} answer;

static struct variable_name numbered(const char *prefix, uint32_t number)
{
	struct variable_name name;

	snprintf(name.text, sizeof(name.text), "%s%u", prefix, number);
	return name;
}

/* The job's record as a task needs it, or NO_SLICE. The caller frees *text. */
static enum tpu_status describe(const struct tpu_job *job, char **text, struct tpu_error *err)
{
	struct tpu_job_record brief = {
		.request = job->record.request,
		.chips_per_host = job->record.chips_per_host,
		.target = job->record.target,
		.grant = job->record.grant,
	};

	if (job->record_unreadable)
		return tpu_fail(err, TPU_IO, "the AdminComment of job %u is damaged or too new",
				job->id);
	*text = brief.grant.n_slices ? tpu_job_record_write(NULL, &brief) : tpu_strdup(NO_SLICE);
	return TPU_OK;
}

/* The tasks report it. If srun ended now, its step would hold the job's CPUs for good. */
static void refuse(const struct tpu_error *err)
{
	setenv(REFUSAL_VARIABLE, err->text, 1);
}

static void send_grant(struct tpu_job *job)
{
	struct variable_name name = numbered(GRANT_PREFIX, job->id);
	struct tpu_error err;
	char *text;

	if (asked.framework)
		job->record.request.framework = asked.framework;
	if (describe(job, &text, &err)) {
		refuse(&err);
		return;
	}
	tpu_step_fence_describe(job);
	if (job->has_record)
		tpu_failure_describe(job, asked.n_components <= 1);
	if (strlen(text) + sizeof(name.text) >= TPU_VARIABLE_MAX)
		setenv(ASK_VARIABLE, "1", 1);
	else if (job->has_record)
		setenv(name.text, text, 1);
	free(text);
}

/* A failure does not stop a step that shows no sign of needing a slice. */
static bool load_job(uint32_t id, struct tpu_job *job)
{
	struct tpu_error err;

	if (tpu_job_load(id, job, &err) == TPU_OK)
		return true;
	if (asked.expects_slice)
		refuse(&err);
	return false;
}

static bool send_grant_of(const char *id_variable)
{
	const char *text = getenv(id_variable);
	struct tpu_job job;
	uint64_t id;

	if (!text || !tpu_parse_number(text, UINT32_MAX, &id) || !load_job(id, &job))
		return false;
	send_grant(&job);
	tpu_job_clear(&job);
	return true;
}

void tpu_handover_begin(bool in_tpu_job)
{
	const char *reason = getenv("TPUSLICE_RESTART_REASON");

	tpu_slurm_adopt();
	asked.expects_slice = in_tpu_job;
	if (in_tpu_job && reason && spank_context() == S_CTX_LOCAL)
		setenv(TPU_REASON_VARIABLE, reason, 1);
}

/*
 * What local_user_init sets reaches only one component of a heterogeneous step. So the grants are
 * sent now or, if the job does not exist yet, not at all.
 */
void tpu_handover_add_component(struct tpu_shape shape, const struct tpu_request *request)
{
	enum tpu_framework framework = request->framework;
	uint32_t n_sent = 0;

	/* slurmctld may have narrowed a range. */
	asked.shape = request->smaller.count ? (struct tpu_shape){ 0 } : shape;
	asked.expects_slice |= shape.n_axes;
	if (framework)
		asked.framework = framework;
	if (++asked.n_components == 1)
		return;
	if (!getenv("SLURM_JOB_ID")) {
		if (asked.expects_slice)
			setenv(ASK_VARIABLE, "1", 1);
		return;
	}
	if (asked.n_components > 2 && !framework)
		return;
	while (send_grant_of(numbered("SLURM_JOB_ID_HET_GROUP_", n_sent).text))
		n_sent++;
	if (!n_sent)
		send_grant_of("SLURM_JOB_ID");
}

static void refuse_other_shape(const struct tpu_job *job)
{
	const struct tpu_job_record *record = &job->record;
	struct tpu_error err;

	if (!asked.shape.n_axes || tpu_shape_equal(asked.shape, record->grant.shape) ||
	    tpu_shape_equal(asked.shape, record->request.topology))
		return;
	tpu_error_set(&err, TPU_NEVER_FITS,
		      "a step cannot form a %s slice, and job %u has %s; leave the shape out, or "
		      "start a job for it with sbatch or salloc",
		      tpu_shape_name(asked.shape).text, job->id,
		      tpu_shape_name(record->grant.shape).text);
	refuse(&err);
}

bool tpu_handover_send(spank_t spank)
{
	struct tpu_job job;
	bool has_record;
	uint32_t id;

	if (asked.n_components > 1 || spank_get_item(spank, S_JOB_ID, &id) || !load_job(id, &job))
		return asked.expects_slice;
	send_grant(&job);
	refuse_other_shape(&job);
	has_record = job.has_record;
	if (has_record && tpu_request_uses_jax(&job.record.request))
		tpu_coordinator_choose(spank, &job);
	tpu_job_clear(&job);
	return has_record;
}

static char **step_environment(spank_t spank)
{
	static char *empty[] = { NULL };
	char **environment = NULL;

	spank_get_item(spank, S_JOB_ENV, &environment);
	return environment ? environment : empty;
}

const char *tpu_step_variable(spank_t spank, const char *name)
{
	for (char **entry = step_environment(spank); *entry; entry++) {
		if (tpu_starts_with(*entry, name) && (*entry)[strlen(name)] == '=')
			return *entry + strlen(name) + 1;
	}
	return NULL;
}

static const char *sent_grant(spank_t spank, uint32_t *id)
{
	spank_get_item(spank, S_JOB_ID, id);
	return tpu_step_variable(spank, numbered(GRANT_PREFIX, *id).text);
}

void tpu_handover_receive(spank_t spank)
{
	struct tpu_job job;
	uint32_t id = 0;
	bool was_sent = sent_grant(spank, &id);

	if (!was_sent && !tpu_step_variable(spank, "TPUSLICE_NAME") &&
	    !tpu_step_variable(spank, ASK_VARIABLE))
		return;
	tpu_generations_learn();
	tpu_watchdog_clear_way(spank);
	if (was_sent)
		return;
	tpu_slurm_adopt();
	if (tpu_job_load(id, &job, &answer.err))
		return;
	describe(&job, &answer.record, &answer.err);
	tpu_failure_note_job(&job);
	tpu_step_fence_describe(&job);
	tpu_job_clear(&job);
}

enum tpu_status tpu_handover_record(spank_t spank, struct tpu_job_record *record,
				    struct tpu_error *err)
{
	uint32_t id = 0;
	const char *refusal = tpu_step_variable(spank, REFUSAL_VARIABLE);
	const char *text = answer.record ? answer.record : sent_grant(spank, &id);

	if (refusal)
		return tpu_fail(err, TPU_NEVER_FITS, "%s", refusal);
	if (answer.err.code)
		return tpu_fail(err, TPU_IO, "%s", answer.err.text);
	if (!text || strcmp(text, NO_SLICE) == 0)
		return TPU_NOT_FOUND;
	if (tpu_job_record_read(text, record, NULL))
		return tpu_fail(err, TPU_BAD_INPUT, "it cannot be read");
	return TPU_OK;
}

void tpu_handover_end(spank_t spank)
{
	/* Slurm closes the gap that a variable leaves. */
	for (char **entry = step_environment(spank); *entry;) {
		const char *before = *entry;
		struct variable_name name;

		snprintf(name.text, sizeof(name.text), "%.*s", (int)strcspn(before, "="), before);
		if (tpu_starts_with(name.text, HANDOVER_PREFIX))
			spank_unsetenv(spank, name.text);
		entry += *entry == before;
	}
}
