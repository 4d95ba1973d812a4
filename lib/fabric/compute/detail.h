/*
 * What only a cube's VMs can tell: which partition each is in, and why one is unwell. Reading them
 * costs 16 requests, so the answer is kept until the cube looks different.
 */
#pragma once

#include "lib/fabric/compute/api.h"
#include "lib/fabric/compute/resources.h"

struct tpu_cube_detail {
	uint64_t sub_block; /* tpu_hash of its id; 0 until it is known */
	uint64_t fingerprint;
	bool valid;
	bool troubled; /* causes and dates can change unseen, so then it also ages */
	int64_t read_ms;
	uint64_t partitions[TPU_CUBE_HOSTS][TPU_TREE_LEVELS]; /* tpu_hash of their ids */
	enum tpu_host_state hosts[TPU_CUBE_HOSTS];
	time_t maintenance_time;
};

/* Brings compute->details[cube] up to date. */
enum tpu_status tpu_detail_refresh(struct tpu_compute *compute, uint32_t cube,
				   const struct tpu_cube_view *view, int64_t deadline_ms,
				   struct tpu_error *err);

/* The places in the cube of a partition's hosts. */
uint16_t tpu_detail_places(const struct tpu_cube_detail *detail,
			   const struct tpu_partition *partition);
