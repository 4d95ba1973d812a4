/*
 * select/tpuslice. Before 25.05 every Slurm program loads this file, selected or not, so init only
 * loads cons_tres. Slurm calls select_p_node_init in slurmctld alone, and before any job hook.
 */
#include "select_tpuslice/plugin/hooks.h"
#include "select_tpuslice/slurm/cons_tres.h"

const char plugin_name[] = "TPU slice selection plugin";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

static const struct tpu_controller_hooks *controller;

int init(void)
{
	return tpu_cons_tres_load("select/cons_tres");
}

void fini(void)
{
	if (controller)
		controller->shut_down();
	tpu_cons_tres_unload();
}

int select_p_node_init(void)
{
	if (!controller)
		controller = tpu_controller_open();
	if (!controller)
		return SLURM_ERROR;
	controller->configure();
	return tpu_cons_tres_node_init();
}

int select_p_reconfigure(void)
{
	if (controller)
		controller->nodes_changed();
	return tpu_cons_tres_reconfigure();
}

int tpu_select_job_test(const struct tpu_job_test *test)
{
	return controller->job_test(test);
}

void tpu_select_narrow_reservation(bitstr_t *offered, uint32_t n_nodes)
{
	controller->narrow_reservation(offered, n_nodes);
}

void tpu_select_saving(void)
{
	if (controller)
		controller->saving();
}

int select_p_job_begin(job_record_t *job)
{
	int result = controller->job_begin(job);

	return result == SLURM_SUCCESS ? tpu_cons_tres_job_begin(job) : result;
}

int select_p_select_nodeinfo_set(job_record_t *job)
{
	controller->job_seen(job);
	return tpu_cons_tres_nodeinfo_set(job);
}

int select_p_select_nodeinfo_set_all(void)
{
	if (controller)
		controller->renew_sent_files();
	return tpu_cons_tres_nodeinfo_set_all();
}

int select_p_job_ready(job_record_t *job)
{
	return controller && controller->job_must_wait(job) ? 0 : tpu_cons_tres_job_ready(job);
}

int select_p_job_fini(job_record_t *job)
{
	if (controller)
		controller->job_ended(job);
	return tpu_cons_tres_job_fini(job);
}
