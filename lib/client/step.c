#include "lib/client/step.h"

#include <string.h>

#include "lib/client/compat.h"
#include "lib/client/controller.h"
#include "lib/client/rpc.h"
#include "lib/model/inventory/hostlist.h"

/* The first, unless the user chose the order with --distribution=arbitrary. */
static uint32_t node_of_first_task(const slurm_step_layout_t *layout)
{
	for (uint32_t node = 0; node < layout->node_cnt; node++) {
		if (layout->tasks[node] && layout->tids[node][0] == 0)
			return node;
	}
	return 0;
}

enum tpu_status tpu_step_first_host(uint32_t job_id, uint32_t step_id, char **host,
				    struct tpu_error *err)
{
	slurm_step_id_t id = { .job_id = job_id, .step_het_comp = NO_VAL, .step_id = step_id };
	enum tpu_status status = tpu_slurm_init(err);
	slurm_step_layout_t *layout;
	struct tpu_names hosts;
	int n_tries = 0;
	uint32_t node;

	if (status)
		return status;
	do
		layout = slurm_job_step_layout_get(&id);
	while (!layout && tpu_rpc_was_cut_off(SLURM_ERROR, &n_tries));
	if (!layout)
		return tpu_rpc_status(SLURM_ERROR, err, "read step %u.%u", job_id, step_id);
	node = node_of_first_task(layout);
	status = tpu_hostlist_expand(layout->node_list, layout->node_cnt, &hosts, err);
	slurm_job_step_layout_free(layout);
	if (!status && node >= hosts.count)
		status = tpu_fail(err, TPU_NOT_FOUND, "step %u.%u has no host", job_id, step_id);
	if (!status)
		*host = tpu_strdup(hosts.items[node]);
	tpu_names_clear(&hosts);
	return status;
}

bool tpu_job_has_open_step(uint32_t job_id)
{
	job_step_info_response_msg_t *steps = NULL;
	bool found = false;
	int n_tries = 0;

	if (tpu_slurm_init(NULL) != TPU_OK)
		return false;
	while (tpu_rpc_was_cut_off(compat_load_steps(job_id, &steps), &n_tries))
		continue;
	if (!steps)
		return false;
	for (uint32_t i = 0; i < steps->job_step_count; i++)
		found |= steps->job_steps[i].step_id.step_id <= SLURM_MAX_NORMAL_STEP_ID;
	slurm_free_job_step_info_response_msg(steps);
	return found;
}

bool tpu_script_is_seen(uint32_t job_id, const char *host)
{
	slurm_step_id_t id = { .job_id = job_id,
			       .step_het_comp = NO_VAL,
			       .step_id = SLURM_BATCH_SCRIPT };
	job_step_pids_response_msg_t *pids = NULL;
	bool seen = tpu_slurm_init(NULL) == TPU_OK &&
		    slurm_job_step_get_pids(&id, (char *)host, &pids) == SLURM_SUCCESS;

	if (pids)
		slurm_job_step_pids_response_msg_free(pids);
	return seen;
}
