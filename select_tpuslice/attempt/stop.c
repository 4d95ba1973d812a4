#include "select_tpuslice/attempt/stop.h"

#include <signal.h>

#include "select_tpuslice/state/allocations.h"
#include "src/common/reverse_tree.h"
#include "src/slurmctld/state_save.h"

/* Of a Spot host's 30 s, some have passed before we hear of them. */
#define SPOT_CHECKPOINT_S 25
#define STEPS_GRACE_S 2
#define POLL_MS 200
/* The script is stopped this long before anything that it waits for is warned. */
#define STOP_LEAD_MS 300
/* Head starts over the message that ends the job, which travels on its own. */
#define ABORT_LEAD_MS 300
#define MESSAGE_LEAD_MS 1000

/* Set only while set_down_dead_hosts has Slurm end this job. */
static const job_record_t *losing_dead_hosts;

/* The caller frees the result. */
static bitstr_t *dead_nodes(const struct tpu_case *self)
{
	bitstr_t *nodes = NULL;

	if (self->record.recovery.dead_hosts)
		tpu_slurm_parse_nodes(self->record.recovery.dead_hosts, &nodes);
	if (!nodes)
		nodes = bit_alloc(node_record_count);
	if (self->job->node_bitmap)
		bit_and(nodes, self->job->node_bitmap);
	return nodes;
}

static int is_users_step(void *step, void *unused)
{
	(void)unused;
	return ((step_record_t *)step)->step_id.step_id <= SLURM_MAX_NORMAL_STEP_ID;
}

static bool has_steps(const job_record_t *job)
{
	return list_find_first(job->step_list, is_users_step, NULL);
}

static int note_steps(void *job, void *found)
{
	*(bool *)found |= has_steps(job) || !tpu_slurm_sees_steps(job);
	return 0;
}

static bool may_have_steps(job_record_t *job)
{
	bool found = false;

	tpu_job_for_each_component(job, note_steps, &found);
	return found;
}

struct silence {
	bitstr_t *silent;  /* nodes that will never report */
	bitstr_t *waiting; /* those above one of them in a step's tree */
};

static void add_ancestors(const slurm_step_layout_t *layout, int rank, bitstr_t *nodes)
{
	int n_children, depth, max_depth;

	while (rank > 0) {
		node_record_t *node;
		char *name;

		reverse_tree_info(rank, layout->node_cnt, REVERSE_TREE_WIDTH, &rank, &n_children,
				  &depth, &max_depth);
		name = rank >= 0 ? nodelist_nth_host(layout->node_list, rank) : NULL;
		node = name ? find_node_record(name) : NULL;
		if (node)
			bit_set(nodes, node->index);
		free(name);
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
static int kill_component_steps(void *component, void *dead)
{
	job_record_t *job = component;
	struct silence silence;
	node_record_t *node;
	bitstr_t *others;

	if (!job->node_bitmap)
		return 0;
	silence = (struct silence){ bit_copy(dead), bit_alloc(node_record_count) };
	for (int i = 0; (node = next_node(&i)); i++)
		if (IS_NODE_DOWN(node))
			bit_set(silence.silent, i);
	bit_and(silence.silent, job->node_bitmap);
	others = bit_copy(job->node_bitmap);
	/* Under stepmgr the controller knows of no steps. */
	if (bit_ffs(silence.silent) >= 0 && !has_steps(job))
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
	return 0;
}

void tpu_stop_kill_steps(const struct tpu_case *self)
{
	bitstr_t *dead = dead_nodes(self);

	/* Slurm may be walking the components itself, and then holds their list's lock. */
	if (IS_JOB_RUNNING(self->job))
		tpu_job_for_each_component(self->job, kill_component_steps, dead);
	else
		kill_component_steps(self->job, dead);
	FREE_NULL_BITMAP(dead);
}

static void signal_batch_host(const struct tpu_case *self, enum tpu_signalled whom, uint16_t signal)
{
	job_record_t *job = tpu_job_leader(self->job);
	node_record_t *node = job->batch_host ? find_node_record(job->batch_host) : NULL;
	bitstr_t *nodes;

	if (!job->batch_flag || !node || IS_NODE_DOWN(node))
		return;
	/* Slurm would retry a dead host for long enough to reach it after a quick reboot. */
	nodes = dead_nodes(self);
	if (!bit_test(nodes, node->index)) {
		bit_clear_all(nodes);
		bit_set(nodes, node->index);
		tpu_slurm_signal(job, nodes, whom, signal);
	}
	FREE_NULL_BITMAP(nodes);
}

void tpu_stop_kill_script(const struct tpu_case *self)
{
	signal_batch_host(self, TPU_SIGNAL_SCRIPT, SIGKILL);
}

static uint16_t warning_signal(job_record_t *job)
{
	uint16_t signal = job->warn_signal ? job->warn_signal : tpu_job_leader(job)->warn_signal;

	return signal ? signal : SIGTERM;
}

static int warn_component_steps(void *component, void *unused)
{
	job_record_t *job = component;

	(void)unused;
	if (job->node_bitmap)
		tpu_slurm_signal(job, job->node_bitmap, TPU_SIGNAL_STEPS, warning_signal(job));
	return 0;
}

/* Unless it asked for the signal, the script must not run on as if its work were done. */
static void warn_script(struct tpu_case *self)
{
	struct tpu_recovery *recovery = &self->record.recovery;
	job_record_t *leader = tpu_job_leader(self->job);
	job_record_t *asker = leader->warn_flags & KILL_JOB_BATCH ? leader : self->job;
	bool asked = leader->batch_flag && asker->warn_flags & KILL_JOB_BATCH;

	if (asked)
		recovery->warning = TPU_WARNING_SCRIPT;
	else if (has_steps(self->job))
		recovery->warning = TPU_WARNING_STEPS;
	recovery->unsent = !asked;
	tpu_case_store(self);
	signal_batch_host(self, TPU_SIGNAL_SHELL, asked ? warning_signal(asker) : SIGSTOP);
}

static void warn_tasks(struct tpu_case *self)
{
	struct tpu_recovery *recovery = &self->record.recovery;

	if (may_have_steps(self->job))
		recovery->warning = TPU_WARNING_STEPS;
	recovery->unsent = false;
	tpu_case_store(self);
	if (recovery->warning == TPU_WARNING_STEPS)
		tpu_job_for_each_component(self->job, warn_component_steps, NULL);
	else
		signal_batch_host(self, TPU_SIGNAL_GROUP, warning_signal(self->job));
}

static time_t checkpoint_s(const struct tpu_case *self, enum tpu_ending ending)
{
	time_t allowed_s = self->cluster->config->checkpoint_time_s;

	if (!tpu_ending_warns(ending))
		return 0;
	return ending == TPU_ENDING_SPOT ? MIN(allowed_s, SPOT_CHECKPOINT_S) : allowed_s;
}

int64_t tpu_stop_doom(struct tpu_case *self, enum tpu_ending ending, const char *detail,
		      const char *dead_hosts)
{
	struct tpu_recovery *recovery = &self->record.recovery;
	bool was_doomed = recovery->phase == TPU_PHASE_DOOMED;
	time_t due = self->now + checkpoint_s(self, ending);

	/* The first fault stands, and a Spot host that goes as announced is no fault of its own. */
	if (!was_doomed || self->attempt->ending > TPU_ENDING_SPOT) {
		self->attempt->ending = ending;
		tpu_copy(self->attempt->detail, sizeof(self->attempt->detail), detail);
	}
	recovery->phase = TPU_PHASE_DOOMED;
	recovery->due = was_doomed ? MIN(due, recovery->due) : due;
	if (*dead_hosts) {
		free(recovery->dead_hosts);
		recovery->dead_hosts = tpu_strdup(dead_hosts);
		recovery->killed = false;
	}
	tpu_case_store(self);
	if (was_doomed)
		return 0;
	info("tpuslice: job %u: ending attempt %u in %ld s: %s", self->job->job_id,
	     self->attempt->restart_count, (long)(due - self->now), detail);
	if (tpu_ending_warns(ending)) {
		tpu_job_tell(self->job, "%s; the job is stopped in %ld s", detail,
			     (long)(due - self->now));
		warn_script(self);
		return STOP_LEAD_MS;
	}
	if (!tpu_job_may_requeue(tpu_job_leader(self->job))) {
		tpu_job_tell(self->job, "%s", detail);
		return MESSAGE_LEAD_MS;
	}
	return 0;
}

/* Setting the first one down has Slurm requeue or end the job. */
static void set_down_dead_hosts(const struct tpu_case *self)
{
	bitstr_t *dead = dead_nodes(self);
	node_record_t *node;

	losing_dead_hosts = IS_JOB_RUNNING(self->job) ? self->job : NULL;
	for (int i = 0; (node = next_node(&i)); i++)
		if (bit_test(dead, i) && !IS_NODE_DOWN(node))
			set_node_down_ptr(node, "tpuslice: missing VM");
	losing_dead_hosts = NULL;
	FREE_NULL_BITMAP(dead);
}

/*
 * Slurm sends its message even to a node that is down, and retries for 10 s while the nodes that
 * it should forward to wait. So do here what deallocate_nodes does for such a node, and leave it
 * out.
 */
void tpu_stop_spare_dead_hosts(const struct tpu_case *self)
{
	job_record_t *job = self->job;
	node_record_t *node;
	bitstr_t *dead;

	if (job != losing_dead_hosts || !job->node_bitmap_cg)
		return;
	dead = dead_nodes(self);
	bit_and(dead, job->node_bitmap_cg);
	for (int i = 0; job->node_cnt > 1 && (node = next_node(&i)); i++) {
		if (!bit_test(dead, i) || !IS_NODE_DOWN(node))
			continue;
		bit_clear(job->node_bitmap_cg, i);
		job_update_tres_cnt(job, i);
		job->node_cnt--;
		make_node_comp(node, job, false);
	}
	FREE_NULL_BITMAP(dead);
}

/*
 * The steps go first, while srun lives to collect their ends: without it they retry for seconds.
 * The script is stopped meanwhile, or it would run on as if its step had merely failed.
 */
static int64_t kill_tasks(struct tpu_case *self)
{
	struct tpu_recovery *recovery = &self->record.recovery;

	if (may_have_steps(self->job))
		signal_batch_host(self, TPU_SIGNAL_SHELL, SIGSTOP);
	else
		tpu_stop_kill_script(self);
	tpu_stop_kill_steps(self);
	recovery->killed = true;
	recovery->due = self->now;
	tpu_case_store(self);
	return recovery->dead_hosts ? ABORT_LEAD_MS : 0;
}

int64_t tpu_stop_visit(struct tpu_case *self)
{
	const struct tpu_recovery *recovery = &self->record.recovery;
	job_record_t *leader = tpu_job_leader(self->job);

	if (self->now < recovery->due) {
		if (recovery->unsent)
			warn_tasks(self);
		if (recovery->warning != TPU_WARNING_STEPS)
			return (recovery->due - self->now) * 1000;
		if (may_have_steps(self->job))
			return POLL_MS;
	}
	/* A prolog that failed after the requeue would requeue the next attempt. */
	if (self->job->details->prolog_running)
		return POLL_MS;
	if (!recovery->killed)
		return kill_tasks(self);
	if (recovery->dead_hosts)
		set_down_dead_hosts(self);
	else if (has_steps(self->job) && self->now < recovery->due + STEPS_GRACE_S)
		return 0;
	if (tpu_job_holds_hosts(self->job) &&
	    (!tpu_job_may_requeue(leader) || tpu_slurm_requeue(leader) != SLURM_SUCCESS))
		tpu_slurm_end_as_node_failure(leader);
	schedule_node_save();
	return 0;
}
