/* Between Slurm's lists of preemptable jobs and placement's eviction costs. */
#pragma once

#include "lib/policy/placement/place.h"
#include "select_tpuslice/state/cluster.h"

/* Gives the query a cost for each allocation that the test lets it evict. The caller xfrees them.
 */
uint64_t *tpu_preempt_offer(struct tpu_cluster *cluster, const struct tpu_job_test *test,
			    struct tpu_query *query);

/* Hands the victims to Slurm, if it asked for them, and returns how many jobs they are. */
uint32_t tpu_preempt_report(const struct tpu_job_test *test, const struct tpu_placement *placement);
