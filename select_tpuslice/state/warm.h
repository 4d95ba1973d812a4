/* Hands a warm slice to the job that starts on it. Needs the job and node write locks. */
#pragma once

#include "lib/model/record/job.h"
#include "lib/policy/placement/place.h"
#include "select_tpuslice/state/cluster.h"

/*
 * A granted slice that is exactly a warm one gets its name, so the prolog finds it formed. Every
 * warm slice that the hosts touch stops being warm; the prolog deforms those that it cannot use.
 */
void tpu_warm_take_over(struct tpu_cluster *cluster, const struct tpu_placement *placement,
			struct tpu_grant *grant);
