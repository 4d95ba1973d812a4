#include "select_tpuslice/slurm/slurm.h"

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

void tpu_slurm_note_choice(job_record_t *job, bitstr_t *nodes)
{
#if TPU_SLURM_SINCE(24, 11)
	FREE_NULL_BITMAP(job->node_bitmap_preempt);
	job->node_bitmap_preempt = bit_copy(nodes);
#else
	(void)job;
	(void)nodes;
#endif
}

void tpu_slurm_make_exclusive(job_record_t *job)
{
	job->details->share_res = 0;
	job->details->whole_node = WHOLE_NODE_REQUIRED;
}

bool tpu_slurm_lists_sizes(const job_desc_msg_t *submission)
{
#if TPU_SLURM_SINCE(24, 11)
	return submission->job_size_str;
#else
	(void)submission;
	return false;
#endif
}

void tpu_slurm_forget_sizes(job_record_t *job)
{
#if TPU_SLURM_SINCE(24, 11)
	FREE_NULL_BITMAP(job->details->job_size_bitmap);
#else
	(void)job;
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
