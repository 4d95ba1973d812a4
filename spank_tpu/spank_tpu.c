/*
 * The hooks that Slurm calls in sbatch, salloc, srun and slurmstepd. A command that is given a bad
 * request ends with one line. On a node only task_init may fail: an earlier hook would drain it.
 */
#include <slurm/spank.h>
#include <string.h>

#include "lib/node/fence/fence.h"
#include "spank_tpu/failure.h"
#include "spank_tpu/fence.h"
#include "spank_tpu/handover.h"
#include "spank_tpu/interrupted_command.h"
#include "spank_tpu/interrupted_script.h"
#include "spank_tpu/options.h"
#include "spank_tpu/submit.h"
#include "spank_tpu/task.h"

SPANK_PLUGIN(tpuslice, 1)

static bool in_command(void)
{
	return spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR;
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	(void)argc, (void)argv;
	/* srun sends its options on, and slurmstepd complains of any that it does not know. */
	if (in_command() || spank_context() == S_CTX_REMOTE)
		tpu_options_register(spank);
	if (in_command()) {
		tpu_command_begin();
		tpu_submit_begin();
	}
	return ESPANK_SUCCESS;
}

/* A command calls this once for each component of a heterogeneous job. */
int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
	(void)argc, (void)argv;
	if (in_command()) {
		tpu_submit_component(spank);
	} else if (spank_context() == S_CTX_REMOTE) {
		tpu_handover_receive(spank);
		tpu_step_fence_set(spank);
		tpu_batch_script_expect(spank);
	}
	return ESPANK_SUCCESS;
}

int slurm_spank_local_user_init(spank_t spank, int argc, char **argv)
{
	/*
	 * Set while tpuslice is being turned off. A step that waited here for slurmctld would be
	 * launched under the select plugin of the one before, and slurmd would refuse it.
	 */
	if (argc > 0 && strcmp(argv[0], "leaving") == 0)
		return ESPANK_SUCCESS;
	if (tpu_handover_send(spank))
		tpu_command_note_job(spank);
	return ESPANK_SUCCESS;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	bool awaits_fence = tpu_step_fence_report(spank);

	(void)argc, (void)argv;
	tpu_task_prepare(spank);
	if (awaits_fence)
		spank_setenv(spank, TPU_FENCED_VARIABLE, "1", 1);
	return ESPANK_SUCCESS;
}

int slurm_spank_task_post_fork(spank_t spank, int argc, char **argv)
{
	(void)argc, (void)argv;
	tpu_batch_script_started(spank);
	return ESPANK_SUCCESS;
}

int slurm_spank_task_exit(spank_t spank, int argc, char **argv)
{
	(void)argc, (void)argv;
	tpu_failure_report(spank);
	tpu_batch_script_ended();
	return ESPANK_SUCCESS;
}

int slurm_spank_exit(spank_t spank, int argc, char **argv)
{
	(void)spank, (void)argc, (void)argv;
	if (in_command())
		tpu_command_end();
	return ESPANK_SUCCESS;
}
