/*
 * The fence around Slurm. Every write to slurmctld's private structures, and all that differs
 * between its releases, is in this folder. This header has its internal headers, and the reads.
 * tools/setup/slurm.mk lists the releases.
 */
#pragma once

#include "config.h"

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>

#define TPU_SLURM_SINCE(major, minor) (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(major, minor, 0))

#include "src/common/bitstring.h"
#include "src/common/list.h"
#include "src/common/log.h"
#include "src/common/plugin.h"
#include "src/common/read_config.h"
#include "src/common/xmalloc.h"
#include "src/common/xstring.h"
#include "src/slurmctld/job_scheduler.h"
#include "src/slurmctld/locks.h"
#include "src/slurmctld/reservation.h"
#include "src/slurmctld/slurmctld.h"

#if TPU_SLURM_SINCE(23, 11)
#include "src/interfaces/gres.h"
#include "src/interfaces/preempt.h"
#include "src/interfaces/prep.h"
#include "src/interfaces/select.h"
#else
#include "src/common/gres.h"
#include "src/common/prep.h"
#include "src/common/select.h"
#include "src/slurmctld/preempt.h"

typedef struct xlist list_t;
typedef struct listIterator list_itr_t;
typedef struct job_details job_details_t;
#endif

#if TPU_SLURM_SINCE(25, 5)
/* Only under cons_tres's own id does Slurm allow CR_Core and offer all node weights at once. */
#define TPU_SELECT_PLUGIN_ID(name_index) SELECT_PLUGIN_CONS_TRES
#else
/* Every installed select plugin is loaded, and no two may share an id. */
#define TPU_SELECT_PLUGIN_ID(name_index) (180 + (name_index))
#endif

#if TPU_SLURM_SINCE(23, 11)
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

/* A list of node counts, as in --nodes=2,6. cons_tres refuses every count that is not in it. */
bool tpu_slurm_lists_sizes(const job_desc_msg_t *submission);

/* The caller frees *nodes even if a name is unknown, which gives false. */
bool tpu_slurm_parse_nodes(char *names, bitstr_t **nodes);

/* False in a backup that stands by, and once shutting down or reconfiguring has begun. */
bool tpu_slurm_in_control(void);

/*
 * At start-up; only 23.11. With no accounting it takes a stale errno for a database that is down,
 * and makes no list of associations. Every job is then InvalidAccount, and only backfill starts it.
 */
void tpu_slurm_supply_associations(void);

slurm_step_id_t tpu_slurm_step_id(const job_record_t *job, uint32_t step);

/* With stepmgr, a job's first node keeps its steps, and slurmctld knows of none. */
bool tpu_slurm_sees_steps(const job_record_t *job);

/* The nodes that reservations leave to the job now, or NULL. The caller frees them. */
bitstr_t *tpu_slurm_unreserved_nodes(job_record_t *job);

/* The first node of the set, which may be NULL, at *index or later. */
node_record_t *tpu_slurm_next_node(bitstr_t *nodes, int *index);

/* Other than its batch script and its extern step. */
bool tpu_job_has_steps(const job_record_t *job);
bool tpu_job_may_have_step(const job_record_t *job, uint32_t step_id);
bool tpu_job_holds_hosts(const job_record_t *job);

/*
 * A heterogeneous job ends and restarts as a whole. Any other job is its own only component. Slurm
 * may hold the lock on the list of components when it begins or ends a job: no walk in those hooks.
 */
job_record_t *tpu_job_leader(job_record_t *job);
void tpu_job_for_each_component(job_record_t *job, ListForF call, void *argument);

/* From 24.11: of several PrologSlurmctld, Slurm takes the end of the first for the end of all. */
bool tpu_slurm_has_several_prologs(void);
