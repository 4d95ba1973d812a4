/* What spank_tpu and tpuslice-watchdog agree on. */
#pragma once

#define TPU_WATCHDOG_NAME "tpuslice-watchdog"
#define TPU_HEARTBEAT_VARIABLE "TPUSLICE_HEARTBEAT"

/*
 * Marks the step by which the watchdog asks the other hosts. Its tasks get the heartbeat's path in
 * the second variable, so that they are not taken for the job's own.
 */
#define TPU_PROBE_VARIABLE "SLURM_TPUSLICE_PROBE"
#define TPU_PROBED_VARIABLE "TPUSLICE_PROBED"
