#include "spank_tpu/task.h"

#include <slurm/slurm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/policy/taskenv/taskenv.h"
#include "spank_tpu/handover.h"
#include "spank_tpu/part.h"
#include "spank_tpu/site.h"
#include "spank_tpu/watchdog.h"

#define MEMLOCK_VARIABLE "SLURM_RLIMIT_MEMLOCK"
#define VBAR_VARIABLE "VBAR_CONTROL_SERVICE_URL"

struct task {
	spank_t spank;
	uint32_t rank;
	bool is_script; /* a batch script or salloc's shell, not one of a step's tasks */
	struct tpu_task place;
	struct tpu_part part;
	struct tpu_job_record record;
	struct tpu_position position;
	struct tpu_variables variables;
};

/* The task's standard error is in place by now, while Slurm's log would show only errors. */
static void tell(const char *kind, const char *message)
{
	dprintf(STDERR_FILENO, "tpuslice: %s: %s\n", kind, message);
}

static const char *variable_or_empty(spank_t spank, const char *name)
{
	const char *value = tpu_step_variable(spank, name);

	return value ? value : "";
}

static void locate(struct task *task)
{
	spank_t spank = task->spank;
	uint32_t step_id = 0;
	int local_rank = 0;

	spank_get_item(spank, S_JOB_STEPID, &step_id);
	spank_get_item(spank, S_TASK_GLOBAL_ID, &task->rank);
	spank_get_item(spank, S_TASK_ID, &local_rank);
	task->is_script = step_id == SLURM_BATCH_SCRIPT || step_id == SLURM_INTERACTIVE_STEP;
	task->place = (struct tpu_task){
		.step_hosts = variable_or_empty(spank, "SLURM_STEP_NODELIST"),
		.tasks_per_host = variable_or_empty(spank, "SLURM_STEP_TASKS_PER_NODE"),
		.host = variable_or_empty(spank, "SLURMD_NODENAME"),
		.local_rank = local_rank,
	};
	if (task->is_script) {
		task->place.step_hosts = task->place.host;
		task->place.tasks_per_host = "1";
	}
}

static void add_handed_over(struct task *task)
{
	const char *coordinator = tpu_step_variable(task->spank, TPU_COORDINATOR_VARIABLE);
	const char *reason = tpu_step_variable(task->spank, TPU_REASON_VARIABLE);

	if (reason && *reason && task->record.grant.restart_count)
		tpu_variables_set(&task->variables, "TPUSLICE_RESTART_REASON", "%s", reason);
	if (!coordinator || task->is_script ||
	    tpu_step_variable(task->spank, "JAX_COORDINATOR_ADDRESS"))
		return;
	tpu_variables_default(&task->variables, "JAX_COORDINATOR_ADDRESS", coordinator);
	/* JAX would listen on every interface, though nobody is told to come from outside. */
	if (tpu_starts_with(coordinator, "127."))
		tpu_variables_default(&task->variables, "JAX_COORDINATOR_BIND_ADDRESS",
				      coordinator);
}

/*
 * GKE tells slurmd's container where the host's chip agent is, and a task inherits nothing of
 * slurmd's. This process still has that environment.
 */
static void add_chip_agent(struct task *task)
{
	const char *url = getenv(VBAR_VARIABLE);

	if (url)
		tpu_variables_set(&task->variables, VBAR_VARIABLE, "%s", url);
}

/*
 * VFIO pins memory against this limit, which Slurm is about to lower to the submitter's. The hard
 * limit is the site's and stays. Slurm marks with U a limit that --propagate asked for.
 */
static void lift_locked_memory(spank_t spank)
{
	struct rlimit limit;

	if (*variable_or_empty(spank, MEMLOCK_VARIABLE) == 'U' || getrlimit(RLIMIT_MEMLOCK, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	if (!setrlimit(RLIMIT_MEMLOCK, &limit))
		spank_unsetenv(spank, MEMLOCK_VARIABLE);
}

/* A restarted job's output should say why it starts over. */
static void announce_restart(const struct task *task)
{
	const char *reason = variable_or_empty(task->spank, "TPUSLICE_RESTART_REASON");

	if (task->is_script && *reason)
		dprintf(STDERR_FILENO, "tpuslice: restart %u: %s\n",
			task->record.grant.restart_count, reason);
}

static void warn_of_setup(const struct task *task)
{
	struct tpu_setup setup = tpu_site_review(task->place.host);

	for (size_t i = 0; i < TPU_SETUP_TOPICS; i++)
		if (setup.findings[i].code && i != TPU_SETUP_HUGE_PAGES)
			tell("warning", setup.findings[i].text);
}

static void export(spank_t spank, const struct tpu_variables *variables)
{
	struct tpu_text ledger = { 0 };

	for (size_t i = 0; i < variables->count; i++) {
		const struct tpu_variable *variable = &variables->items[i];

		if (!variable->value)
			spank_unsetenv(spank, variable->name);
		else if (!spank_setenv(spank, variable->name, variable->value,
				       !variable->is_default))
			tpu_ledger_add(&ledger, variable->name, variable->value);
	}
	spank_setenv(spank, TPU_LEDGER_VARIABLE, tpu_text_peek(&ledger), 1);
	tpu_text_clear(&ledger);
}

/* sbatch has written a count of 1 into the environment, though slurmctld let it give way. */
static void drop_stale_task_count(struct task *task)
{
	const struct tpu_grant *grant = &task->record.grant;

	if (task->is_script && !task->part.is_shell &&
	    grant->n_slices * tpu_shape_hosts(grant->shape, task->record.chips_per_host) > 1 &&
	    strcmp(variable_or_empty(task->spank, "SLURM_NTASKS"), "1") == 0) {
		tpu_variables_remove(&task->variables, "SLURM_NTASKS");
		tpu_variables_remove(&task->variables, "SLURM_NPROCS");
	}
}

/* A job that srun started, or a component without the script, has only its steps to lead. */
static bool leads_watchdog(const struct task *task)
{
	const char *led = variable_or_empty(task->spank, TPU_LED_VARIABLE);
	uint32_t job_id = 0;

	spank_get_item(task->spank, S_JOB_ID, &job_id);
	return task->is_script || (task->rank == 0 && strtoul(led, NULL, 10) != job_id);
}

static enum tpu_status prepare(struct task *task, struct tpu_error *err)
{
	enum tpu_status status = tpu_handover_record(task->spank, &task->record, err);

	if (!status)
		tpu_part_settle(task->spank, &task->record, task->is_script, &task->place,
				&task->part);
	if (!status)
		status = tpu_position_find(&task->record, &task->place, &task->position, err);
	if (!status)
		status = tpu_taskenv_build(&task->record, &task->position, &task->variables, err);
	if (status)
		return status;
	/* Each host would compute alone, and its program could not tell. */
	if (task->position.alone && task->position.n_step_hosts > 1 &&
	    task->record.request.framework != TPU_FRAMEWORK_NONE)
		return tpu_fail(
			err, TPU_NEVER_FITS,
			"the step covers only part of a slice; leave out --nodes and --ntasks, "
			"start each host on its own with -N1, or give --tpu-framework=none "
			"for a program that uses no TPU");
	/* A script's programs run on its host alone, but the script needs the job's shape. */
	if (task->is_script)
		tpu_variables_set(&task->variables, "TPU_TOPOLOGY", "%s",
				  tpu_shape_name(task->record.grant.shape).text);
	if (tpu_site_apply(task->spank, &task->record, &task->position, &task->variables, err) &&
	    task->place.local_rank == 0)
		tell("warning", err->text);
	/* Hosts are alike, and each would say the same. */
	if (!task->is_script && task->rank == 0 &&
	    task->record.request.framework != TPU_FRAMEWORK_NONE)
		warn_of_setup(task);
	announce_restart(task);
	tpu_part_finish(task->spank, &task->part, &task->record, &task->position, &task->variables);
	drop_stale_task_count(task);
	if (tpu_watchdog_prepare(task->spank, &task->record, &task->place, leads_watchdog(task),
				 &task->variables, err))
		tell("warning", err->text);
	add_handed_over(task);
	add_chip_agent(task);
	lift_locked_memory(task->spank);
	*err = task->variables.err;
	return err->code;
}

static void fail(const struct task *task, enum tpu_status status, struct tpu_error *err)
{
	if (status == TPU_BAD_INPUT)
		tpu_error_prefix(err, "the grant that came with this step is not valid");
	/* A script can still run its steps, which bring their own grant. */
	if (task->is_script && status == TPU_IO) {
		tpu_error_prefix(err, "only programs started by srun will find the TPU set up");
		tell("warning", err->text);
		return;
	}
	/* A layout that cannot work is the same news from every task. */
	if (status != TPU_NEVER_FITS || task->rank == 0 ||
	    (task->position.alone && task->place.local_rank == 0))
		tell("error", err->text);
	_exit(EXIT_FAILURE);
}

/* An srun that starts a heterogeneous job gives the variables of each component to all. */
static void drop_other_components(spank_t spank)
{
	if (!tpu_step_variable(spank, "TPUSLICE_NAME"))
		return;
	for (const char *const *name = tpu_job_variables; *name; name++)
		spank_unsetenv(spank, *name);
}

void tpu_task_prepare(spank_t spank)
{
	struct task task = { .spank = spank };
	enum tpu_status status;
	struct tpu_error err;

	locate(&task);
	status = prepare(&task, &err);
	tpu_handover_end(spank);
	if (status == TPU_OK && task.is_script && task.record.request.watchdog_s)
		spank_setenv(spank, TPU_LED_VARIABLE, variable_or_empty(spank, "SLURM_JOB_ID"), 1);
	if (status == TPU_OK)
		export(spank, &task.variables);
	else if (status != TPU_NOT_FOUND)
		fail(&task, status, &err);
	else
		drop_other_components(spank);
	tpu_variables_clear(&task.variables);
	tpu_position_clear(&task.position);
	tpu_part_clear(&task.part);
	tpu_job_record_clear(&task.record);
}
