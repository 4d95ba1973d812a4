#include "spank_tpu/submit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/model/config/generations.h"
#include "lib/policy/taskenv/taskenv.h"
#include "spank_tpu/batch_command.h"
#include "spank_tpu/failure.h"
#include "spank_tpu/handover.h"
#include "spank_tpu/node_count.h"
#include "spank_tpu/options.h"
#include "spank_tpu/part.h"

/* Slurm lets a new job inherit these, and its steps would be laid out for the old job's slice. */
static const char *const layout_variables[] = {
	"SLURM_NTASKS",   "SLURM_NPROCS",  "SLURM_NTASKS_PER_NODE", "SLURM_STEP_NODELIST",
	TPU_LED_VARIABLE, "SLURM_OVERLAP", TPU_JOIN_VARIABLE,       NULL,
};

/* Returning a failure to Slurm would add two lines of its own. */
static _Noreturn void end_command(const char *message)
{
	slurm_error("tpuslice: %s", message);
	exit(EXIT_FAILURE);
}

static bool is_srun(void)
{
	return spank_context() == S_CTX_LOCAL;
}

static bool is_sbatch(void)
{
	return !is_srun() && !strstr(program_invocation_short_name, "salloc");
}

static const char *twin_prefix(void)
{
	if (is_srun())
		return "SRUN";
	return is_sbatch() ? "SBATCH" : "SALLOC";
}

static void unset_all(const char *const *names)
{
	for (; *names; names++)
		unsetenv(*names);
}

void tpu_submit_begin(void)
{
	bool in_tpu_job = getenv("TPUSLICE_NAME");

	tpu_generations_learn();
	tpu_handover_begin(in_tpu_job);
	tpu_ledger_take_back();
	unsetenv("SLURM_SPANK_" TPU_REQUEST_VARIABLE);
	unsetenv("SLURM_SPANK_" TPU_IGNORE_COUNTS_VARIABLE);
	if (in_tpu_job)
		unset_all(tpu_job_variables);
	if (in_tpu_job && !is_srun())
		unset_all(layout_variables);
}

static void pass_to_controller(spank_t spank, const struct tpu_request *request)
{
	struct tpu_text text = { 0 };

	tpu_request_format(request, &text);
	spank_job_control_unsetenv(spank, TPU_REQUEST_VARIABLE);
	if (text.length && spank_job_control_setenv(spank, TPU_REQUEST_VARIABLE, text.data, 1))
		end_command("cannot pass the request on to slurmctld");
	tpu_text_clear(&text);
}

static void pass_on_ignoring_of_counts(spank_t spank)
{
	const char *text = getenv(TPU_IGNORE_COUNTS_VARIABLE);
	bool ignores = false;

	if (text && *text && !tpu_parse_bool(text, &ignores))
		end_command(TPU_IGNORE_COUNTS_VARIABLE " is neither yes nor no");
	if (ignores)
		spank_job_control_setenv(spank, TPU_IGNORE_COUNTS_VARIABLE, "1", 1);
}

void tpu_submit_component(spank_t spank)
{
	static uint32_t n_components;
	uint32_t component = n_components++;
	bool is_step = is_srun() && getenv("SLURM_JOB_ID");
	struct tpu_request request;
	struct tpu_shape shape;
	struct tpu_error err;

	if (tpu_options_take(spank, component ? NULL : twin_prefix(), &request, &err) ||
	    tpu_request_shape(&request, &shape, &err))
		end_command(err.text);
	if (is_sbatch())
		tpu_options_unset_twins(twin_prefix());
	else if (!is_step && shape.n_axes &&
		 tpu_node_count_supply(component, &request, shape, &err))
		end_command(err.text);
	pass_to_controller(spank, &request);
	if (is_sbatch())
		pass_on_ignoring_of_counts(spank);
	if (is_srun() && tpu_part_send_choice(&err))
		end_command(err.text);
	if (is_sbatch() && tpu_sbatch_prepare(spank, shape, &err))
		end_command(err.text);
	if (is_srun() && !component)
		tpu_failure_read_options();
	if (is_srun())
		tpu_handover_add_component(shape, &request);
}
