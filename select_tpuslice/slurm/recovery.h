/* The calls of slurmctld that recovery needs, the same on every release. */
#pragma once

#include "select_tpuslice/slurm/slurm.h"
#include "src/slurmctld/job_scheduler.h"
#include "src/slurmctld/locks.h"

#if TPU_SLURM_SINCE(24, 11)
#include "src/interfaces/accounting_storage.h"
#include "src/interfaces/jobcomp.h"
#include "src/interfaces/prep.h"
#include "src/stepmgr/srun_comm.h"
#else
#include "src/common/prep.h"
#include "src/common/slurm_accounting_storage.h"
#include "src/common/slurm_jobcomp.h"
#include "src/slurmctld/srun_comm.h"
#endif

/* False in a backup that stands by, and once shutting down or reconfiguring has begun. */
bool tpu_slurm_in_control(void);

/* Both take the leader of a heterogeneous job. */
int tpu_slurm_requeue(job_record_t *job);
int tpu_slurm_end_as_node_failure(job_record_t *job);

/* Makes a node failure of a job that has just ended with its own exit status. */
void tpu_slurm_recast_as_node_failure(job_record_t *job);

/* With stepmgr, a job's first node keeps its steps, and slurmctld knows of none. */
bool tpu_slurm_sees_steps(const job_record_t *job);

enum tpu_signalled {
	TPU_SIGNAL_STEPS,
	TPU_SIGNAL_SCRIPT, /* the batch script and all that it started, srun included */
	TPU_SIGNAL_GROUP,  /* its process group, and without ending its step */
	TPU_SIGNAL_SHELL,  /* the batch script alone */
};

/* Works in any state of the job. Sent once: a retry could hit the next attempt. */
void tpu_slurm_signal(job_record_t *job, bitstr_t *nodes, enum tpu_signalled whom, uint16_t signal);

/* The nodes that reservations leave to the job now, or NULL. The caller frees them. */
bitstr_t *tpu_slurm_unreserved_nodes(job_record_t *job);
