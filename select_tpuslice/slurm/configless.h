/* What slurmctld sends to machines that have no configuration files of their own. */
#pragma once

/* Adds a file that lies beside slurm.conf, as if that included it. Only while it is being read. */
void tpu_slurm_send_with_conf(const char *name);

/*
 * From 23.11 Slurm empties its list at start-up, just before select_p_select_nodeinfo_set_all, and
 * only then tells the nodes of a reconfigure. For that hook; at any other time it does nothing.
 */
void tpu_slurm_renew_sent_files(void);
