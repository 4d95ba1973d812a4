/* Slurm's own select/cons_tres, which does all that is not about slices. */
#pragma once

#include "select_tpuslice/slurm/slurm.h"

/* plugin is "select/cons_tres", except in the benchmark, which times other plugins through this. */
int tpu_cons_tres_load(const char *plugin);
void tpu_cons_tres_unload(void);

/* The entry points that select.c wraps. All others are exported as they are. */
int tpu_cons_tres_node_init(void);
int tpu_cons_tres_reconfigure(void);
int tpu_cons_tres_nodeinfo_set_all(void);
int tpu_cons_tres_job_begin(job_record_t *job);
int tpu_cons_tres_job_ready(job_record_t *job);
int tpu_cons_tres_job_fini(job_record_t *job);
int tpu_cons_tres_nodeinfo_set(job_record_t *job);

/* In select.c: select_p_job_test, once its arguments are the same on every release. */
int tpu_select_job_test(const struct tpu_job_test *test);
void tpu_select_narrow_reservation(bitstr_t *offered, uint32_t n_nodes);
/* With no lock held. Only up to 24.11. */
void tpu_select_saving(void);
