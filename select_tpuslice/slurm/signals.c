#include "select_tpuslice/slurm/signals.h"

#include <signal.h>

#include "src/common/reverse_tree.h"
#include "src/slurmctld/agent.h"

#if TPU_SLURM_SINCE(24, 11)
#include "src/stepmgr/srun_comm.h"
#else
#include "src/slurmctld/srun_comm.h"
#endif

/* Takes over the message. */
static void send_to_nodes(bitstr_t *nodes, slurm_msg_type_t type, void *message)
{
	agent_arg_t *request = xmalloc(sizeof(*request));
	node_record_t *node;

	request->msg_type = type;
	request->msg_args = message;
	request->hostlist = hostlist_create(NULL);
	request->protocol_version = SLURM_PROTOCOL_VERSION;
	for (int i = 0; (node = tpu_slurm_next_node(nodes, &i)); i++) {
		hostlist_push_host(request->hostlist, node->name);
		request->node_count++;
		request->protocol_version = MIN(request->protocol_version, node->protocol_version);
#if TPU_SLURM_SINCE(23, 11)
		if (PACK_FANOUT_ADDRS(node))
			request->msg_flags |= SLURM_PACK_ADDRS;
#endif
	}
	set_agent_arg_r_uid(request, SLURM_AUTH_UID_ANY);
	agent_queue_request(request);
}

static void signal_step(bitstr_t *nodes, signal_tasks_msg_t message)
{
	if (nodes && bit_ffs(nodes) >= 0)
		send_to_nodes(nodes, REQUEST_SIGNAL_TASKS,
			      memcpy(xmalloc(sizeof(message)), &message, sizeof(message)));
}

void tpu_slurm_signal(job_record_t *job, bitstr_t *nodes, enum tpu_signalled whom, uint16_t signal)
{
	static const uint16_t flags[] = {
		[TPU_SIGNAL_STEPS] = KILL_STEPS_ONLY,
		[TPU_SIGNAL_GROUP] = KILL_JOB_BATCH | KILL_FULL_JOB,
		[TPU_SIGNAL_SHELL] = KILL_JOB_BATCH,
	};
	uint32_t step = whom == TPU_SIGNAL_STEPS ? NO_VAL : SLURM_BATCH_SCRIPT;

	signal_step(nodes, (signal_tasks_msg_t){ .step_id = tpu_slurm_step_id(job, step),
						 .flags = flags[whom],
						 .signal = signal });
}

static int warn_step(void *item, void *signal)
{
	const step_record_t *step = item;

	if (step->step_id.step_id <= SLURM_MAX_NORMAL_STEP_ID)
		signal_step(step->step_node_bitmap,
			    (signal_tasks_msg_t){ .step_id = step->step_id,
						  .signal = *(uint16_t *)signal });
	return 0;
}

void tpu_slurm_warn_steps(job_record_t *job, uint16_t signal)
{
	if (tpu_slurm_sees_steps(job))
		list_for_each(job->step_list, warn_step, &signal);
	else
		tpu_slurm_signal(job, job->node_bitmap, TPU_SIGNAL_STEPS, signal);
}

void tpu_slurm_kill_step(job_record_t *job, uint32_t step)
{
	signal_step(job->node_bitmap, (signal_tasks_msg_t){ .step_id = tpu_slurm_step_id(job, step),
							    .signal = SIGKILL });
}

void tpu_slurm_signal_batch_host(job_record_t *leader, bitstr_t *dead, enum tpu_signalled whom,
				 uint16_t signal)
{
	node_record_t *node = leader->batch_host ? find_node_record(leader->batch_host) : NULL;
	bitstr_t *nodes;

	/* Slurm would retry a dead host for long enough to reach it after a quick reboot. */
	if (!leader->batch_flag || !node || IS_NODE_DOWN(node) || bit_test(dead, node->index))
		return;
	nodes = bit_alloc(node_record_count);
	bit_set(nodes, node->index);
	tpu_slurm_signal(leader, nodes, whom, signal);
	FREE_NULL_BITMAP(nodes);
}

struct silence {
	bitstr_t *silent;  /* nodes that will never report */
	bitstr_t *waiting; /* those above one of them in a step's tree */
};

/* NULL for a rank below 0, which is the parent of the first. */
static node_record_t *node_of_rank(const slurm_step_layout_t *layout, int rank)
{
	char *name = rank >= 0 ? nodelist_nth_host(layout->node_list, rank) : NULL;
	node_record_t *node = name ? find_node_record(name) : NULL;

	free(name);
	return node;
}

static int parent_of(const slurm_step_layout_t *layout, int rank, int *n_below)
{
	int depth, max_depth;

	reverse_tree_info(rank, layout->node_cnt, REVERSE_TREE_WIDTH, &rank, n_below, &depth,
			  &max_depth);
	return rank;
}

static void add_ancestors(const slurm_step_layout_t *layout, int rank, bitstr_t *nodes)
{
	for (int n_below; rank > 0;) {
		node_record_t *node =
			node_of_rank(layout, rank = parent_of(layout, rank, &n_below));

		if (node)
			bit_set(nodes, node->index);
	}
}

static int add_waiting(void *step, void *argument)
{
	const slurm_step_layout_t *layout = ((step_record_t *)step)->step_layout;
	struct silence *silence = argument;
	node_record_t *node;

	for (int i = 0; layout && layout->node_list && (node = next_node(&i)); i++)
		if (bit_test(silence->silent, i))
			add_ancestors(layout, nodelist_find(layout->node_list, node->name),
				      silence->waiting);
	return 0;
}

/*
 * A step's slurmstepd waits a minute for those below it in a tree, unless it is aborted. But one
 * that is aborted reports in pieces, and retries each for 4 s. So abort only those that would wait.
 */
void tpu_slurm_kill_steps(job_record_t *job, bitstr_t *dead)
{
	struct silence silence;
	node_record_t *node;
	bitstr_t *others;

	if (!job->node_bitmap)
		return;
	silence = (struct silence){ bit_copy(dead), bit_alloc(node_record_count) };
	for (int i = 0; (node = next_node(&i)); i++)
		if (IS_NODE_DOWN(node))
			bit_set(silence.silent, i);
	bit_and(silence.silent, job->node_bitmap);
	others = bit_copy(job->node_bitmap);
	/* Under stepmgr the controller knows of no steps. */
	if (bit_ffs(silence.silent) >= 0 && !tpu_job_has_steps(job))
		bit_or(silence.waiting, others);
	else
		list_for_each(job->step_list, add_waiting, &silence);
	bit_and_not(silence.waiting, silence.silent);
	bit_and_not(others, silence.silent);
	bit_and_not(others, silence.waiting);
	tpu_slurm_signal(job, silence.waiting, TPU_SIGNAL_STEPS, SIG_ABORT);
	tpu_slurm_signal(job, others, TPU_SIGNAL_STEPS, SIGKILL);
	FREE_NULL_BITMAP(silence.silent);
	FREE_NULL_BITMAP(silence.waiting);
	FREE_NULL_BITMAP(others);
}

/* Reports for each branch whose top has finished with the job. A second report changes nothing. */
static int report_for_branches(void *item, void *completing)
{
	const step_record_t *step = item;
	const slurm_step_layout_t *layout = step->step_layout;

	if (step->step_id.step_id > SLURM_MAX_NORMAL_STEP_ID || !layout || !layout->node_list)
		return 0;
	for (int rank = 1, n_below; rank < (int)layout->node_cnt; rank++) {
		const node_record_t *parent =
			node_of_rank(layout, parent_of(layout, rank, &n_below));
		const node_record_t *node = parent && bit_test(completing, parent->index)
						    ? node_of_rank(layout, rank)
						    : NULL;
		step_complete_msg_t *message;
		bitstr_t *nodes;

		if (!node || (bit_test(completing, node->index) && !IS_NODE_DOWN(node)) ||
		    IS_NODE_DOWN(parent))
			continue;
		message = xmalloc(sizeof(*message));
		*message = (step_complete_msg_t){ .step_id = step->step_id,
						  .range_first = rank,
						  .range_last = MIN(rank + n_below,
								    (int)layout->node_cnt - 1) };
		nodes = bit_alloc(node_record_count);
		bit_set(nodes, parent->index);
		send_to_nodes(nodes, REQUEST_STEP_COMPLETE, message);
		FREE_NULL_BITMAP(nodes);
	}
	return 0;
}

void tpu_slurm_release_steps(job_record_t *job)
{
	if (job->node_bitmap_cg)
		list_for_each(job->step_list, report_for_branches, job->node_bitmap_cg);
}

void tpu_slurm_mail_restart(job_record_t *job)
{
	if (job->mail_type & (MAIL_JOB_END | MAIL_JOB_FAIL) && !(job->mail_type & MAIL_JOB_REQUEUE))
		mail_job_info(job, MAIL_JOB_REQUEUE);
}

void tpu_slurm_tell(job_record_t *leader, char *line)
{
	srun_user_message(leader, line);
}
