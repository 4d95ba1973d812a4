/* Learns when the workers of a slice listen, from a step that looks on each of its hosts. */
#pragma once

#include "tools/tpuslice/elastic/child.h"
#include "tools/tpuslice/elastic/roster.h"

/* Starts as { 0 }. */
struct tpu_readiness {
	struct tpu_child steps[TPU_MAX_SLICES];
	uint32_t joins[TPU_MAX_SLICES]; /* which of the slice's lives each step is about */
};

/* Sets is_loading of each member, and waits for nothing. */
enum tpu_status tpu_readiness_look(struct tpu_readiness *readiness, struct tpu_roster *roster,
				   uint32_t port, struct tpu_error *err);

void tpu_readiness_close(struct tpu_readiness *readiness);
