#include "spank_tpu/part.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "spank_tpu/handover.h"

#define SENT_VARIABLE "SLURM_" TPU_JOIN_VARIABLE

enum tpu_status tpu_part_send_choice(struct tpu_error *err)
{
	const char *text = getenv(TPU_JOIN_VARIABLE);
	bool joins;

	if (!text || !*text)
		return TPU_OK;
	if (!tpu_parse_bool(text, &joins))
		return tpu_fail(err, TPU_BAD_INPUT,
				TPU_JOIN_VARIABLE " is \"%.40s\"; write yes or no", text);
	setenv(SENT_VARIABLE, joins ? "1" : "0", 1);
	return TPU_OK;
}

bool tpu_part_is_joining(void)
{
	const char *sent = getenv(SENT_VARIABLE);

	return sent && *sent == '1';
}

/* Under --pty only the first task has the terminal, and the others' shells end at once. */
static bool is_interactive_shell(spank_t spank)
{
	static const char *const shells[] = { "sh",  "bash", "dash", "zsh",
					      "ksh", "csh",  "tcsh", "fish" };
	bool is_shell = false;
	char **argv = NULL;
	int argc = 0;

	if (!isatty(STDIN_FILENO) || spank_get_item(spank, S_JOB_ARGV, &argc, &argv) || !argc)
		return false;
	for (size_t i = 0; i < TPU_COUNT(shells); i++)
		is_shell |= strcmp(basename(argv[0]), shells[i]) == 0;
	/* A script or a command runs on every host. */
	for (int i = 1; i < argc; i++)
		is_shell &= argv[i][0] == '-';
	return is_shell;
}

static uint32_t hosts_of(const struct tpu_job_record *record)
{
	return record->grant.n_slices *
	       tpu_shape_hosts(record->grant.shape, record->chips_per_host);
}

void tpu_part_settle(spank_t spank, const struct tpu_job_record *record, bool is_script,
		     struct tpu_task *task, struct tpu_part *part)
{
	const char *sent = tpu_step_variable(spank, SENT_VARIABLE);
	struct tpu_text hosts = { 0 };
	uint32_t n_step_hosts = 0, n_tasks = 0;

	if (hosts_of(record) < 2)
		return;
	part->is_shell = is_interactive_shell(spank);
	if (part->is_shell)
		*task = (struct tpu_task){ task->host, "1", task->host, 0 };
	spank_get_item(spank, S_JOB_NNODES, &n_step_hosts);
	spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &n_tasks);
	if (is_script || part->is_shell || n_step_hosts != 1) {
		part->joining = TPU_JOINING_NO;
		return;
	}
	if (sent)
		part->joining = *sent == '1' ? TPU_JOINING_YES : TPU_JOINING_NO;
	if (part->joining != TPU_JOINING_YES)
		return;
	for (uint32_t i = 0; i < record->grant.n_slices; i++)
		tpu_text_printf(&hosts, "%s%s", i ? "," : "", record->grant.slices[i].hosts);
	task->step_hosts = part->hosts = tpu_text_take(&hosts);
	task->tasks_per_host = part->tasks_per_host =
		tpu_format("%u(x%u)", n_tasks, hosts_of(record));
}

static void finish_shell(spank_t spank, const struct tpu_job_record *record,
			 const struct tpu_position *position, struct tpu_variables *variables)
{
	/* JAX counts its processes by this. It is in the ledger, so an srun in the shell drops it.
	 */
	if (tpu_step_variable(spank, "SLURM_STEP_NODELIST"))
		tpu_variables_set(variables, "SLURM_NTASKS", "1");
	/* Or that srun would wait for the shell's own step to end. */
	spank_setenv(spank, "SLURM_OVERLAP", "1", 0);
	dprintf(STDERR_FILENO,
		"tpuslice: this shell is on %s, one of the job's %u hosts, and what it runs sees "
		"%s%s.\n"
		"tpuslice: `srun PROGRAM` runs on all of them; `srun -N1 -n1 -w HOST --pty bash` "
		"opens a shell on another of %s%s.\n",
		position->first_worker, hosts_of(record),
		position->alone ? "only this host's " : "this host's ",
		tpu_shape_name(position->shape).text, position->slice->hosts,
		record->grant.n_slices > 1 ? ",..." : "");
}

void tpu_part_finish(spank_t spank, const struct tpu_part *part,
		     const struct tpu_job_record *record, const struct tpu_position *position,
		     struct tpu_variables *variables)
{
	bool tells = position->local_rank == 0 && record->request.framework != TPU_FRAMEWORK_NONE;
	uint32_t host_rank = position->slice_id * position->workers.count + position->worker_id;

	if (part->is_shell) {
		finish_shell(spank, record, position, variables);
	} else if (part->joining == TPU_JOINING_YES) {
		tpu_variables_set(variables, "TPUSLICE_NUM_PROCESSES", "%u",
				  hosts_of(record) * position->n_local);
		tpu_variables_set(variables, "TPUSLICE_PROCESS_ID", "%u",
				  host_rank * position->n_local + position->local_rank);
		if (tells)
			dprintf(STDERR_FILENO,
				"tpuslice: this step joins as host %u of %u; the runtime waits for "
				"a step on each\n",
				host_rank + 1, hosts_of(record));
	} else if (part->joining == TPU_JOINING_UNSET && position->alone && tells) {
		dprintf(STDERR_FILENO,
			"tpuslice: this step has one host of the job's %s, so it is a %s of its "
			"own; " TPU_JOIN_VARIABLE
			"=yes joins such steps into the slice, and =no hides this line\n",
			tpu_shape_name(record->grant.shape).text,
			tpu_shape_name(position->shape).text);
	}
}

void tpu_part_clear(struct tpu_part *part)
{
	free(part->hosts);
	free(part->tasks_per_host);
}
