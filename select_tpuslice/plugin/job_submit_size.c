/* job_submit/tpuslice_size, which stands before a site's own submit plugins. */
#include "select_tpuslice/plugin/hooks.h"

const char plugin_name[] = "TPU slice node count plugin";
const char plugin_type[] = "job_submit/tpuslice_size";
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
	(void)message;
	controller->show_size(submission, NULL);
	return SLURM_SUCCESS;
}

int job_modify(TPU_JOB_MODIFY_PARAMETERS)
{
	(void)uid;
	(void)TPU_JOB_MODIFY_MESSAGE;
	controller->show_size(update, job);
	return SLURM_SUCCESS;
}
