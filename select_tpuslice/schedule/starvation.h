/* Shows the queue to lib/policy/placement/clearing.h. Needs the job and node write locks. */
#pragma once

#include "lib/policy/placement/place.h"
#include "select_tpuslice/state/cluster.h"

struct tpu_standing tpu_job_standing(const job_record_t *job, bool recovering);

/* After tpu_occupancy_refresh. Nothing is stored: after a restart the next review starts anew. */
void tpu_starvation_review(struct tpu_cluster *cluster, time_t now);
