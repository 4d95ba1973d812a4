/* What differs between Slurm releases in the public API. */
#pragma once

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>

#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(22, 5, 0)
#error "tpuslice needs Slurm 22.05 or later"
#endif

/* libslurm exports these without declaring them. */
char *slurm_conf_get_address(const char *node_name);
void slurm_xfree(void **pointer); /* leaves NULL */

/* libslurm exports the names of pending reasons without declaring them. */
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 5, 0)
const char *slurm_job_state_reason_string(enum job_state_reason reason);
#define compat_reason_name slurm_job_state_reason_string
#else
char *slurm_job_reason_string(enum job_state_reason reason);
#define compat_reason_name slurm_job_reason_string
#endif

/* compat_job names a job in a call. */
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
#define compat_job(id)                                                                             \
	((slurm_step_id_t){ .job_id = (id), .step_het_comp = NO_VAL, .step_id = NO_VAL })
#define compat_free_conf slurm_free_conf
#else
#define compat_job(id) (id)
#define compat_free_conf slurm_free_ctl_conf
#endif

/* compat_job_id is the id in a job's info or description. */
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
#define compat_job_id(job) ((job)->step_id.job_id)
#define compat_load_steps(id, steps)                                                               \
	slurm_get_job_steps(                                                                       \
		&(slurm_step_id_t){ .job_id = (id), .step_het_comp = NO_VAL, .step_id = NO_VAL },  \
		steps, SHOW_ALL)
#else
#define compat_job_id(job) ((job)->job_id)
#define compat_load_steps(id, steps) slurm_get_job_steps(0, id, NO_VAL, steps, SHOW_ALL)
#endif

/* Older releases forget to free these members, so a watcher would keep every record it ever read.
 */
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 11, 0)
#define compat_free_jobs slurm_free_job_info_msg
#define compat_free_nodes slurm_free_node_info_msg
#else
static inline void compat_free_jobs(job_info_msg_t *jobs)
{
	for (uint32_t i = 0; jobs && i < jobs->record_count; i++) {
		slurm_job_info_t *job = &jobs->job_array[i];

		slurm_xfree((void **)&job->admin_comment);
		slurm_xfree((void **)&job->cluster_features);
		slurm_xfree((void **)&job->cronspec);
		slurm_xfree((void **)&job->prefer);
		slurm_xfree((void **)&job->system_comment);
	}
	slurm_free_job_info_msg(jobs);
}

static inline void compat_free_nodes(node_info_msg_t *nodes)
{
	for (uint32_t i = 0; nodes && i < nodes->record_count; i++) {
		slurm_xfree((void **)&nodes->node_array[i].bcast_address);
		slurm_xfree((void **)&nodes->node_array[i].comment);
		slurm_xfree((void **)&nodes->node_array[i].extra);
	}
	slurm_free_node_info_msg(nodes);
}
#endif
