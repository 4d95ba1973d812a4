/* Between the host ids of a placement and the names that a job record stores. */
#pragma once

#include "lib/model/record/job.h"
#include "lib/policy/placement/place.h"

/* What the record asks for, as a query of geometry and health; the caller adds hosts and times. */
struct tpu_query tpu_query_of_record(const struct tpu_job_record *record,
				     enum tpu_health_choice default_health);

/* Names the placement's slices after owner, whose slice_index is ignored. Replaces *grant. */
void tpu_grant_of_placement(const struct tpu_inventory *inventory,
			    const struct tpu_placement *placement, struct tpu_shape shape,
			    const char *cluster, struct tpu_owner owner, struct tpu_grant *grant);

/* Adds the listed hosts to masks, skipping those that the inventory does not have. */
enum tpu_status tpu_hosts_add_list(const struct tpu_inventory *inventory, const char *hostlist,
				   uint16_t *masks, struct tpu_error *err);
