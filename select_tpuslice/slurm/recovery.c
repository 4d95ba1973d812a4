#include "select_tpuslice/slurm/recovery.h"

#include <sys/wait.h>

#include "src/slurmctld/agent.h"

#define FAILURE_STATUS W_EXITCODE(1, 0)

bool tpu_slurm_in_control(void)
{
	/* The thread that saves the state exists exactly while this slurmctld owns it. */
	return slurmctld_config.thread_id_save && !slurmctld_config.shutdown_time;
}

static slurm_step_id_t step_of(const job_record_t *job, uint32_t step)
{
#if TPU_SLURM_SINCE(26, 5)
	slurm_step_id_t id = STEP_ID_FROM_JOB_RECORD(job);
#else
	slurm_step_id_t id = { .job_id = job->job_id, .step_het_comp = NO_VAL };
#endif

	id.step_id = step;
	return id;
}

int tpu_slurm_requeue(job_record_t *job)
{
#if TPU_SLURM_SINCE(26, 5)
	return job_requeue_internal(0, job, false, 0);
#else
	return job_requeue(0, job->job_id, NULL, false, 0);
#endif
}

int tpu_slurm_end_as_node_failure(job_record_t *job)
{
	/* Slurm would leave it 0, which sbatch --wait takes for success. */
	job->exit_code = FAILURE_STATUS;
#if TPU_SLURM_SINCE(26, 5)
	slurm_step_id_t id = step_of(job, NO_VAL);

	return job_complete(&id, slurm_conf.slurm_user_id, false, true, 1);
#else
	return job_complete(job->job_id, slurm_conf.slurm_user_id, false, true, 1);
#endif
}

void tpu_slurm_recast_as_node_failure(job_record_t *job)
{
	uint32_t state = JOB_NODE_FAIL | (job->job_state & JOB_STATE_FLAGS);
	bool ended_by_itself = IS_JOB_COMPLETE(job) || IS_JOB_FAILED(job);

	/* A node failure that is not completing is a requeue. */
	if (!job->exit_code &&
	    (ended_by_itself || (IS_JOB_NODE_FAILED(job) && IS_JOB_COMPLETING(job))))
		job->exit_code = FAILURE_STATUS;
	if (!ended_by_itself)
		return;
#if TPU_SLURM_SINCE(24, 11)
	job_state_set(job, state);
#else
	job->job_state = state;
#endif
	/* Both have been told the first state by now. */
	jobacct_storage_g_job_complete(acct_db_conn, job);
#if TPU_SLURM_SINCE(26, 5)
	jobcomp_g_record_job_end(job);
#else
	jobcomp_g_write(job);
#endif
}

bool tpu_slurm_sees_steps(const job_record_t *job)
{
#if TPU_SLURM_SINCE(24, 11)
	return !(job->bit_flags & STEPMGR_ENABLED);
#else
	return job;
#endif
}

void tpu_slurm_signal(job_record_t *job, bitstr_t *nodes, enum tpu_signalled whom, uint16_t signal)
{
	static const uint16_t flags[] = {
		[TPU_SIGNAL_STEPS] = KILL_STEPS_ONLY,
		[TPU_SIGNAL_GROUP] = KILL_JOB_BATCH | KILL_FULL_JOB,
		[TPU_SIGNAL_SHELL] = KILL_JOB_BATCH,
	};
	signal_tasks_msg_t *message;
	node_record_t *node;
	agent_arg_t *request;

	if (bit_ffs(nodes) < 0)
		return;
	message = xmalloc(sizeof(*message));
	message->step_id = step_of(job, whom == TPU_SIGNAL_STEPS ? NO_VAL : SLURM_BATCH_SCRIPT);
	message->flags = flags[whom];
	message->signal = signal;
	request = xmalloc(sizeof(*request));
	request->msg_type = REQUEST_SIGNAL_TASKS;
	request->msg_args = message;
	request->hostlist = hostlist_create(NULL);
	request->protocol_version = SLURM_PROTOCOL_VERSION;
	for (int i = 0; (node = next_node(&i)); i++) {
		if (!bit_test(nodes, i))
			continue;
		hostlist_push_host(request->hostlist, node->name);
		request->node_count++;
		request->protocol_version = MIN(request->protocol_version, node->protocol_version);
#if TPU_SLURM_SINCE(24, 11)
		if (PACK_FANOUT_ADDRS(node))
			request->msg_flags |= SLURM_PACK_ADDRS;
#endif
	}
	set_agent_arg_r_uid(request, SLURM_AUTH_UID_ANY);
	agent_queue_request(request);
}

bitstr_t *tpu_slurm_unreserved_nodes(job_record_t *job)
{
	time_t when = time(NULL);
	bitstr_t *nodes = NULL;
	bool overlap = false;
	int result;
#if TPU_SLURM_SINCE(24, 11)
	resv_exc_t reserved = { 0 };

	result = job_test_resv(job, &when, false, &nodes, &reserved, &overlap, false);
	reservation_delete_resv_exc_parts(&reserved);
#else
	bitstr_t *reserved = NULL;

	result = job_test_resv(job, &when, false, &nodes, &reserved, &overlap, false);
	FREE_NULL_BITMAP(reserved);
#endif
	if (result != SLURM_SUCCESS)
		FREE_NULL_BITMAP(nodes);
	return nodes;
}
