/* job_submit/tpuslice. */
#include "select_tpuslice/plugin/hooks.h"

const char plugin_name[] = "TPU slice job submit plugin";
const char plugin_type[] = "job_submit/tpuslice";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

static const struct tpu_controller_hooks *controller;

int init(void)
{
	controller = tpu_controller_open();
	return controller ? SLURM_SUCCESS : SLURM_ERROR;
}

int job_submit(job_desc_msg_t *submission, uint32_t uid, char **message)
{
	(void)uid;
	return controller->job_submit(submission, message);
}

int job_modify(TPU_JOB_MODIFY_PARAMETERS)
{
	return controller->job_modify(update, job, uid, TPU_JOB_MODIFY_MESSAGE);
}
