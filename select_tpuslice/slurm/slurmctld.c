#include "select_tpuslice/slurm/slurm.h"

#include "src/common/assoc_mgr.h"

bool tpu_slurm_node_has_gres(const job_record_t *job, const node_record_t *node)
{
#if TPU_SLURM_SINCE(24, 11)
	return gres_job_test(job->gres_list_req, node->gres_list, true, 0, node->tot_cores - 1,
			     job->job_id, node->name) != 0;
#else
	return gres_job_test(job->gres_list_req, node->gres_list, true, NULL, 0, 0, job->job_id,
			     node->name, true) != 0;
#endif
}

bool tpu_slurm_lists_sizes(const job_desc_msg_t *submission)
{
#if TPU_SLURM_SINCE(23, 11)
	return submission->job_size_str;
#else
	(void)submission;
	return false;
#endif
}

bool tpu_slurm_parse_nodes(char *names, bitstr_t **nodes)
{
#if TPU_SLURM_SINCE(24, 11)
	return node_name2bitmap(names, false, nodes, NULL) == SLURM_SUCCESS;
#else
	return node_name2bitmap(names, false, nodes) == SLURM_SUCCESS;
#endif
}

bool tpu_slurm_in_control(void)
{
	/* The thread that saves the state exists exactly while this slurmctld owns it. */
	return slurmctld_config.thread_id_save && !slurmctld_config.shutdown_time;
}

void tpu_slurm_supply_associations(void)
{
	if (TPU_SLURM_SINCE(23, 11) && !TPU_SLURM_SINCE(24, 5) &&
	    !slurm_conf.accounting_storage_type && !assoc_mgr_assoc_list)
		assoc_mgr_assoc_list = list_create(slurmdb_destroy_assoc_rec);
}

slurm_step_id_t tpu_slurm_step_id(const job_record_t *job, uint32_t step)
{
#if TPU_SLURM_SINCE(25, 11)
	slurm_step_id_t id = STEP_ID_FROM_JOB_RECORD(job);
#else
	slurm_step_id_t id = { .job_id = job->job_id, .step_het_comp = NO_VAL };
#endif

	id.step_id = step;
	return id;
}

bool tpu_slurm_sees_steps(const job_record_t *job)
{
#if TPU_SLURM_SINCE(24, 11)
	return !(job->bit_flags & STEPMGR_ENABLED);
#else
	return job;
#endif
}

bitstr_t *tpu_slurm_unreserved_nodes(job_record_t *job)
{
	time_t when = time(NULL);
	bitstr_t *nodes = NULL;
	bool overlap = false;
	int result;
#if TPU_SLURM_SINCE(23, 11)
	resv_exc_t reserved = { 0 };

	result = job_test_resv(job, &when, false, &nodes, &reserved, &overlap, false);
	reservation_delete_resv_exc_parts(&reserved);
#else
	bitstr_t *reserved = NULL;

	result = job_test_resv(job, &when, false, &nodes, &reserved, &overlap, false);
	FREE_NULL_BITMAP(reserved);
#endif
	if (result != SLURM_SUCCESS)
		FREE_NULL_BITMAP(nodes);
	return nodes;
}

node_record_t *tpu_slurm_next_node(bitstr_t *nodes, int *index)
{
#if TPU_SLURM_SINCE(23, 11)
	return nodes ? next_node_bitmap(nodes, index) : NULL;
#else
	for (int last = nodes ? bit_fls(nodes) : -1; *index <= last; ++*index)
		if (bit_test(nodes, *index) && node_record_table_ptr[*index])
			return node_record_table_ptr[*index];
	return NULL;
#endif
}

static int is_users_step(void *step, void *unused)
{
	(void)unused;
	return ((step_record_t *)step)->step_id.step_id <= SLURM_MAX_NORMAL_STEP_ID;
}

bool tpu_job_has_steps(const job_record_t *job)
{
	return list_find_first(job->step_list, is_users_step, NULL);
}

static int has_id(void *step, void *id)
{
	return ((step_record_t *)step)->step_id.step_id == *(uint32_t *)id;
}

bool tpu_job_may_have_step(const job_record_t *job, uint32_t step_id)
{
	return !tpu_slurm_sees_steps(job) || list_find_first(job->step_list, has_id, &step_id);
}

bool tpu_job_holds_hosts(const job_record_t *job)
{
	return IS_JOB_RUNNING(job) || IS_JOB_SUSPENDED(job);
}

job_record_t *tpu_job_leader(job_record_t *job)
{
	job_record_t *leader = job->het_job_id ? find_job_record(job->het_job_id) : NULL;

	return leader ? leader : job;
}

void tpu_job_for_each_component(job_record_t *job, ListForF call, void *argument)
{
	list_t *components = tpu_job_leader(job)->het_job_list;

	if (components)
		list_for_each(components, call, argument);
	else
		call(job, argument);
}

bool tpu_slurm_has_several_prologs(void)
{
#if TPU_SLURM_SINCE(24, 11)
	return slurm_conf.prolog_slurmctld_cnt > 1;
#else
	return false;
#endif
}
