/*
 * Reads all of a zone's VMs as a list: five requests for a whole pod, where each VM would cost one.
 * It keeps the cubes' details fresh, and notices VMs that are no longer there.
 */
#pragma once

#include "lib/fabric/fabric.h"

struct tpu_compute;

struct tpu_census {
	int64_t page_life_ms; /* a longer list is read less often */
	int64_t due_ms;
};

/* Does nothing before it is due. Without the right to list VMs, they are read one by one instead.
 */
enum tpu_status tpu_census_take(struct tpu_compute *compute, int64_t deadline_ms,
				struct tpu_survey *survey, struct tpu_error *err);
