#include "spank_tpu/fence.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/node/fence/fence.h"
#include "lib/policy/taskenv/taskenv.h"
#include "spank_tpu/handover.h"

/* Why srun could not list the hosts. A fence without them would cut the job in pieces. */
#define TROUBLE_VARIABLE TPU_FENCE_VARIABLE "_TROUBLE"

static struct tpu_text asked_words; /* in slurmstepd */
static struct tpu_error trouble;

static void add_job(struct tpu_text *words, const struct tpu_job *job)
{
	tpu_text_printf(words, ",%d-%d", TPU_FIRST_PROCESS_PORT,
			TPU_FIRST_PROCESS_PORT + TPU_HOST_PORTS - 1);
	if (job->record.grant.n_slices > 1)
		tpu_text_printf(words, ",%d-%d", TPU_FIRST_MEGASCALE_PORT,
				TPU_FIRST_MEGASCALE_PORT + TPU_HOST_PORTS - 1);
	if (job->record.request.framework == TPU_FRAMEWORK_TORCH_TPU)
		tpu_text_printf(words, ",%d-%d," TPU_TORCH_MASTER_PORT, TPU_FIRST_SLICEBUILDER_PORT,
				TPU_FIRST_SLICEBUILDER_PORT + TPU_HOST_PORTS - 1);
	if (job->n_hosts > 1)
		tpu_fence_add_hosts(words, job->hosts, &trouble);
}

void tpu_step_fence_describe(const struct tpu_job *job)
{
	const char *before = getenv(TPU_FENCE_VARIABLE);
	bool in_srun = spank_context() != S_CTX_REMOTE;
	struct tpu_text words = { 0 };
	bool trusted;

	if (!job->record.grant.n_slices)
		return;
	tpu_network_is_trusted(&trusted, NULL);
	if (trusted)
		return;
	add_job(in_srun ? &words : &asked_words, job);
	if (!in_srun)
		return;
	tpu_text_printf(&words, ",%s", before ? before : "");
	if (words.length + sizeof(TPU_FENCE_VARIABLE) >= TPU_VARIABLE_MAX)
		tpu_error_set(&trouble, TPU_IO, "the job has too many addresses");
	setenv(trouble.code ? TROUBLE_VARIABLE : TPU_FENCE_VARIABLE,
	       trouble.code ? trouble.text : words.data, 1);
	tpu_text_clear(&words);
}

void tpu_step_fence_set(spank_t spank)
{
	const char *coordinator = tpu_step_variable(spank, TPU_COORDINATOR_VARIABLE);
	const char *said = tpu_step_variable(spank, TROUBLE_VARIABLE);
	const char *sent = tpu_step_variable(spank, TPU_FENCE_VARIABLE);
	const char *tag = tpu_step_variable(spank, TPU_FENCE_TAG_VARIABLE);
	const char *port = coordinator ? strrchr(coordinator, ':') : NULL;
	struct tpu_fence fence = { .tag = tag ? strtoul(tag, NULL, 10) : 0,
				   .ports = tpu_step_variable(spank, TPU_FENCE_PORTS_VARIABLE),
				   .peers = tpu_step_variable(spank, TPU_FENCE_PEERS_VARIABLE) };
	struct tpu_error unread = { 0 };
	bool trusted;

	if (!sent && !said && !asked_words.length && !fence.ports && !fence.peers)
		return;
	if (tpu_network_is_trusted(&trusted, &unread) || trusted)
		trouble = unread;
	else if (said)
		tpu_error_set(&trouble, TPU_IO, "%s", said);
	if (trusted || trouble.code)
		return;
	tpu_text_printf(&asked_words, ",%s,%s", sent ? sent : "", port ? port + 1 : "");
	fence.words = asked_words.data;
	if (spank_get_item(spank, S_JOB_ID, &fence.job_id) ||
	    spank_get_item(spank, S_JOB_UID, &fence.owner))
		tpu_error_set(&trouble, TPU_IO, "cannot describe the step");
	else
		tpu_fence_set(&fence, &trouble);
}

bool tpu_step_fence_report(spank_t spank)
{
	bool has_peers = tpu_step_variable(spank, TPU_FENCE_PEERS_VARIABLE);
	bool required = has_peers || tpu_step_variable(spank, TPU_FENCE_PORTS_VARIABLE);
	int local_rank = 0;

	spank_get_item(spank, S_TASK_ID, &local_rank);
	if (trouble.code && local_rank == 0)
		dprintf(STDERR_FILENO, "tpuslice: %s: the job's ports on %s have no fence: %s\n",
			required ? "error" : "warning", tpu_step_variable(spank, "SLURMD_NODENAME"),
			trouble.text);
	if (trouble.code && required)
		_exit(EXIT_FAILURE);
	return has_peers;
}
