/*
 * Slurm's internal headers, and all that differs between its releases inside slurmctld. The rest of
 * this folder is written once against what is declared here.
 */
#pragma once

#include "config.h"

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>

#define TPU_SLURM_SINCE(major, minor) (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(major, minor, 0))
#define TPU_SLURM_IS(major, minor)                                                                 \
	(TPU_SLURM_SINCE(major, minor) && !TPU_SLURM_SINCE(major, (minor) + 1))

#if !TPU_SLURM_IS(22, 5) && !TPU_SLURM_IS(24, 11) && !TPU_SLURM_IS(26, 5)
#error "tpuslice supports Slurm 22.05, 24.11 and 26.05; the select plugin interface of this release differs"
#endif

#include "src/common/bitstring.h"
#include "src/common/list.h"
#include "src/common/log.h"
#include "src/common/plugin.h"
#include "src/common/read_config.h"
#include "src/common/xmalloc.h"
#include "src/common/xstring.h"
#include "src/slurmctld/reservation.h"
#include "src/slurmctld/slurmctld.h"

#if TPU_SLURM_SINCE(24, 11)
#include "src/interfaces/gres.h"
#include "src/interfaces/preempt.h"
#include "src/interfaces/select.h"
#else
#include "src/common/gres.h"
#include "src/common/select.h"
#include "src/slurmctld/preempt.h"

typedef struct xlist list_t;
typedef struct job_details job_details_t;
#endif

#if TPU_SLURM_SINCE(26, 5)
/* Only under cons_tres's own id does Slurm allow CR_Core and offer all node weights at once. */
#define TPU_SELECT_PLUGIN_ID(name_index) SELECT_PLUGIN_CONS_TRES
#else
/* Every installed select plugin is loaded, and no two may share an id. */
#define TPU_SELECT_PLUGIN_ID(name_index) (180 + (name_index))
#endif

#if TPU_SLURM_SINCE(24, 11)
#define TPU_JOB_MODIFY_PARAMETERS                                                                  \
	job_desc_msg_t *update, job_record_t *job, uint32_t uid, char **message
#define TPU_JOB_MODIFY_MESSAGE message
#define TPU_GRES_PREFIX "gres/"
#else
#define TPU_JOB_MODIFY_PARAMETERS job_desc_msg_t *update, job_record_t *job, uint32_t uid
#define TPU_JOB_MODIFY_MESSAGE NULL
#define TPU_GRES_PREFIX "gres:"
#endif

/* One call of select_p_job_test. */
struct tpu_job_test {
	job_record_t *job;
	bitstr_t *nodes; /* in: those on offer; out: those chosen */
	uint32_t min_nodes;
	uint32_t max_nodes;
	uint32_t wanted_nodes;
	uint16_t mode;
	list_t *preemptable;
	list_t **victims; /* may be NULL */
	/* The slot that backfill is asking about; 0 where the release does not say. */
	time_t not_before;
	time_t not_after;
	/* Only passed on to cons_tres. */
	void *reserved_resources;
	void *will_run;
	int (*ask_cons_tres)(const struct tpu_job_test *test);
};

bool tpu_slurm_node_has_gres(const job_record_t *job, const node_record_t *node);

/* Leaves what cons_tres would for the accounting limits, when a test was not passed on to it. */
void tpu_slurm_note_choice(job_record_t *job, bitstr_t *nodes);

void tpu_slurm_make_exclusive(job_record_t *job);

/* A list of node counts, as in --nodes=2,6. cons_tres refuses every count that is not in it. */
bool tpu_slurm_lists_sizes(const job_desc_msg_t *submission);
void tpu_slurm_forget_sizes(job_record_t *job);

/* The caller frees *nodes even if a name is unknown, which gives false. */
bool tpu_slurm_parse_nodes(char *names, bitstr_t **nodes);
