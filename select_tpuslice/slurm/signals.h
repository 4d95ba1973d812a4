/*
 * Signals and messages to a job, in any of its states. Each needs the job and node read locks and
 * serves every release. A signal is sent once: a retry could hit the next attempt.
 */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

enum tpu_signalled {
	TPU_SIGNAL_STEPS,
	TPU_SIGNAL_SCRIPT, /* the batch script and all that it started, srun included */
	TPU_SIGNAL_GROUP,  /* its process group, and without ending its step */
	TPU_SIGNAL_SHELL,  /* the batch script alone */
};

void tpu_slurm_signal(job_record_t *job, bitstr_t *nodes, enum tpu_signalled whom, uint16_t signal);

/* Spares the extern step of PrologFlags=Contain, whose end would end the others. */
void tpu_slurm_warn_steps(job_record_t *job, uint16_t signal);

/* Nothing is sent to a job without a script, or to a host that is down or among the dead. */
void tpu_slurm_signal_batch_host(job_record_t *leader, bitstr_t *dead, enum tpu_signalled whom,
				 uint16_t signal);

/* Kills the steps of one component so that none waits for a node that is down or dead. */
void tpu_slurm_kill_steps(job_record_t *job, bitstr_t *dead);

/* Shows a line to the job's srun or salloc, or in a running batch job's output. */
void tpu_slurm_tell(job_record_t *leader, char *line);

void tpu_slurm_kill_step(job_record_t *job, uint32_t step);

/*
 * For a job that is completing. A slurmstepd waits a minute for the report of one below it that
 * died or was never launched, so slurmctld sends that report.
 */
void tpu_slurm_release_steps(job_record_t *job);

/* Unless Slurm's own mail of the requeue does that. */
void tpu_slurm_mail_restart(job_record_t *job);
