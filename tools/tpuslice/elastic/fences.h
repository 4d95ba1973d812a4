/*
 * Keeps the fences of a head and its slices open to each other. Only slurmstepd can change a fence,
 * so the head runs a short step in each job whenever a slice has joined or left.
 */
#pragma once

#include "tools/tpuslice/elastic/child.h"
#include "tools/tpuslice/elastic/submit.h"

struct tpu_fence_update {
	struct tpu_child step;
	uint64_t sent; /* a hash of the job's attempt and the hosts */
};

/* Starts as { 0 }, which fences nothing. */
struct tpu_fences {
	char *hosts; /* of the head and the slices, when peers was made */
	char *peers;
	char *slice_exports; /* what a slice's script starts with */
	struct tpu_fence_update head;
	struct tpu_fence_update slices[TPU_MAX_SLICES];
};

/* Returns once the head's ports are fenced, if it has any and the network is not trusted. */
enum tpu_status tpu_fences_open(struct tpu_fences *fences, struct tpu_slice_order *order,
				struct tpu_error *err);

/* Starts the steps that are due, and those that failed, and waits for none. */
enum tpu_status tpu_fences_update(struct tpu_fences *fences, const struct tpu_slice_order *order,
				  const struct tpu_roster *roster, struct tpu_error *err);

void tpu_fences_close(struct tpu_fences *fences);
