/*
 * How the grant reaches a step's nodes. srun reads it once and sends it along in variables whose
 * names start with SLURM_, which --export cannot hold back. Where no srun could do so, as for a
 * batch script, the node asks slurmctld itself.
 */
#pragma once

#include <slurm/spank.h>

#include "lib/model/record/job.h"

#define TPU_COORDINATOR_VARIABLE "SLURM_TPUSLICE_COORDINATOR"
#define TPU_LED_VARIABLE "SLURM_TPUSLICE_LED" /* the job whose script's watchdog leads */
#define TPU_REASON_VARIABLE "SLURM_TPUSLICE_RESTART_REASON"

/* In every command, before it changes the environment. */
void tpu_handover_begin(bool in_tpu_job);

/* In srun: what each component asked for, then the step. */
void tpu_handover_add_component(struct tpu_shape shape, const struct tpu_request *request);
/* Returns whether the step's job has slices. */
bool tpu_handover_send(spank_t spank);

/* In slurmstepd, once. It parses nothing that the user wrote, since it runs as root. */
void tpu_handover_receive(spank_t spank);

/*
 * In a task. TPU_NOT_FOUND if the job has no slice, TPU_IO if slurmctld did not say,
 * TPU_NEVER_FITS if srun refused the step. The caller clears the record after TPU_OK.
 */
enum tpu_status tpu_handover_record(spank_t spank, struct tpu_job_record *record,
				    struct tpu_error *err);

/* Removes every variable of the handover from the task's environment. */
void tpu_handover_end(spank_t spank);

/* The step's value of a variable, or NULL; valid until the environment changes. */
const char *tpu_step_variable(spank_t spank, const char *name);
