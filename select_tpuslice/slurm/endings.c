#include "select_tpuslice/slurm/endings.h"

#include <sys/wait.h>

#include "src/slurmctld/state_save.h"

#if TPU_SLURM_SINCE(24, 11)
#include "src/stepmgr/stepmgr.h"
#endif
#if TPU_SLURM_SINCE(23, 11)
#include "src/interfaces/accounting_storage.h"
#include "src/interfaces/jobcomp.h"
#else
#include "src/common/slurm_accounting_storage.h"
#include "src/common/slurm_jobcomp.h"
#endif

#define FAILURE_STATUS W_EXITCODE(1, 0)
#define HUNG_STATUS W_EXITCODE(124, 0) /* as timeout(1) has it */

/* Set only while tpu_slurm_set_nodes_down runs. */
static struct {
	const job_record_t *job;
	bitstr_t *dead;
} losing;

static void set_state(job_record_t *job, uint32_t state)
{
#if TPU_SLURM_SINCE(23, 11)
	job_state_set(job, state);
#else
	job->job_state = state;
#endif
}

static void complete(job_record_t *job, bool node_failed, uint32_t exit_code)
{
#if TPU_SLURM_SINCE(25, 11)
	slurm_step_id_t id = tpu_slurm_step_id(job, NO_VAL);

	job_complete(&id, slurm_conf.slurm_user_id, false, node_failed, exit_code);
#else
	job_complete(job->job_id, slurm_conf.slurm_user_id, false, node_failed, exit_code);
#endif
}

int tpu_slurm_requeue(job_record_t *job)
{
#if TPU_SLURM_SINCE(25, 11)
	return job_requeue_internal(0, job, false, 0);
#else
	return job_requeue(0, job->job_id, NULL, false, 0);
#endif
}

void tpu_slurm_end_as_node_failure(job_record_t *job)
{
	/* Slurm would leave it 0, which sbatch --wait takes for success. */
	job->exit_code = FAILURE_STATUS;
	complete(job, true, 1);
}

void tpu_slurm_end_as_hung(job_record_t *job)
{
	complete(job, false, HUNG_STATUS);
}

void tpu_slurm_recast_as_node_failure(job_record_t *job)
{
	bool ended_by_itself = IS_JOB_COMPLETE(job) || IS_JOB_FAILED(job);

	/* A node failure that is not completing is a requeue. */
	if (!job->exit_code &&
	    (ended_by_itself || (IS_JOB_NODE_FAILED(job) && IS_JOB_COMPLETING(job))))
		job->exit_code = FAILURE_STATUS;
	if (!ended_by_itself)
		return;
	set_state(job, JOB_NODE_FAIL | (job->job_state & JOB_STATE_FLAGS));
	/* Both have been told the first state by now. */
	jobacct_storage_g_job_complete(acct_db_conn, job);
#if TPU_SLURM_SINCE(25, 5)
	jobcomp_g_record_job_end(job);
#else
	jobcomp_g_write(job);
#endif
}

void tpu_slurm_account_end_again(job_record_t *job)
{
	/* A job that is being requeued is in neither its old state nor its new one. */
	if (IS_JOB_FINISHED(job) && IS_JOB_COMPLETING(job) && !IS_JOB_REQUEUED(job))
		jobacct_storage_g_job_complete(acct_db_conn, job);
}

void tpu_slurm_mark_configuring(job_record_t *job)
{
	set_state(job, job->job_state | JOB_CONFIGURING);
}

void tpu_slurm_set_nodes_down(job_record_t *job, bitstr_t *dead, char *reason)
{
	job_record_t *leader = tpu_job_leader(job);
	uint16_t mail_type = leader->mail_type;
	node_record_t *node;

	/* Slurm would write "Failed" or "Ended" of a job that it requeues. */
	if (leader->batch_flag && leader->details && leader->details->requeue)
		leader->mail_type &= ~(MAIL_JOB_FAIL | MAIL_JOB_END);
	losing.job = IS_JOB_RUNNING(job) ? job : NULL;
	losing.dead = dead;
	for (int i = 0; (node = tpu_slurm_next_node(dead, &i)); i++)
		if (!IS_NODE_DOWN(node))
			set_node_down_ptr(node, reason);
	losing.job = NULL;
	leader->mail_type = mail_type;
	schedule_node_save();
}

/* What deallocate_nodes does for a node that is down, but for the message. */
void tpu_slurm_skip_dead_nodes(job_record_t *job)
{
	node_record_t *node;

	if (job != losing.job || !job->node_bitmap_cg)
		return;
	for (int i = 0; job->node_cnt > 1 && (node = tpu_slurm_next_node(losing.dead, &i)); i++) {
		if (!bit_test(job->node_bitmap_cg, i) || !IS_NODE_DOWN(node))
			continue;
		bit_clear(job->node_bitmap_cg, i);
		job_update_tres_cnt(job, i);
		job->node_cnt--;
		make_node_comp(node, job, false);
	}
}

void tpu_slurm_correct_exclusive_counts(const job_record_t *job)
{
	node_record_t *node;

	if (TPU_SLURM_SINCE(24, 11))
		return;
	for (int i = 0; (node = tpu_slurm_next_node(job->node_bitmap, &i)); i++)
		node->no_share_job_cnt = MIN(node->no_share_job_cnt, node->run_job_cnt);
}

void tpu_slurm_note_failed_step(job_record_t *job)
{
	job->derived_ec = MAX(job->derived_ec, FAILURE_STATUS);
}

static int mark_launched(void *component, void *unused)
{
	job_record_t *job = component;

	(void)unused;
	set_state(job, job->job_state & ~JOB_CONFIGURING);
	if (job->details)
		job->details->prolog_running = 0;
	if (job->state_reason == WAIT_PROLOG)
		job->state_reason = WAIT_NO_REASON;
	return 0;
}

void tpu_slurm_mark_launched(job_record_t *job)
{
	job_record_t *leader = tpu_job_leader(job);

	tpu_job_for_each_component(job, mark_launched, NULL);
	/* With slurmdbd, Slurm ignores the end of a script that has no step. */
	if (leader->batch_flag && leader->batch_host &&
	    (leader->node_bitmap || tpu_slurm_parse_nodes(leader->nodes, &leader->node_bitmap)))
		build_batch_step(leader);
}

void tpu_slurm_set_exit_code(job_record_t *job, uint32_t exit_code)
{
	job->exit_code = exit_code;
}

void tpu_slurm_abort_on(job_record_t *job, char *hosts)
{
	bitstr_t *nodes = NULL;

	tpu_slurm_parse_nodes(hosts, &nodes);
	if (nodes)
		abort_job_on_nodes(job, nodes);
	FREE_NULL_BITMAP(nodes);
}

/* As Slurm ends a job that can never start; job_complete would call it cancelled. */
static int finish_pending(void *component, void *state)
{
	job_record_t *job = component;

	set_state(job, *(uint32_t *)state);
	job->exit_code = tpu_job_leader(job)->exit_code;
	job->state_reason = WAIT_NO_REASON;
	job->start_time = job->end_time = last_job_update = time(NULL);
	job_completion_logger(job, false);
	return 0;
}

void tpu_slurm_finish(job_record_t *leader, uint32_t state)
{
	if (state == JOB_NODE_FAIL)
		leader->exit_code = FAILURE_STATUS;
	if (IS_JOB_PENDING(leader))
		tpu_job_for_each_component(leader, finish_pending, &state);
	else if (state != JOB_TIMEOUT) /* Slurm finds that out again by itself */
		complete(leader, state == JOB_NODE_FAIL,
			 state == JOB_CANCELLED ? NO_VAL : leader->exit_code);
}
