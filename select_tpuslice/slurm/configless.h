/* What slurmctld sends to machines that have no configuration files of their own. */
#pragma once

/* Adds a file that lies beside slurm.conf, as if that included it. Only while it is being read. */
void tpu_slurm_send_with_conf(const char *name);
