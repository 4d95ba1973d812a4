/* Each host's endless series of outages: drawn, or those of one node of a trace, repeated. */
#pragma once

#include "lib/base/random.h"
#include "tools/tpuslice/simulate/engine/simulate.h"

struct tpu_outages {
	struct tpu_outage current; /* may have begun before time 0; starts at TPU_FOREVER if none */
	struct tpu_random random;
	uint32_t node;
	size_t n_read;
	time_t shift_s;
};

/*
 * Fills one entry per host. A pod larger than the traced cluster is several copies of it, each
 * from its own moment on and scattered over the pod.
 */
void tpu_outages_start(const struct tpu_scenario *scenario, uint64_t seed,
		       struct tpu_outages *hosts);

void tpu_outages_advance(const struct tpu_scenario *scenario, struct tpu_outages *host);
