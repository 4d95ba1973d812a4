/*
 * What only a cube's VMs can tell: which partition each is in, why one is unwell, and its
 * maintenance. Each costs a request, so a VM is read again only when its own partition looks
 * different.
 */
#pragma once

#include "lib/fabric/compute/api.h"
#include "lib/fabric/compute/resources.h"

/* How a VM's one-host partition is shown. */
enum tpu_look {
	TPU_LOOKS_WELL,
	TPU_LOOKS_UNHEALTHY,
	TPU_LOOKS_DOWN,
	TPU_LOOKS_ABSENT,
};

struct tpu_vm {
	int64_t read_ms; /* 0 for never */
	bool is_stale;
	bool not_found;
	enum tpu_look look;        /* when it was read */
	enum tpu_host_state state; /* if its partition is healthy */
	enum tpu_host_state cause; /* if it is not */
	time_t maintenance_time;
	uint64_t partitions[TPU_TREE_LEVELS]; /* tpu_hash of their ids */
};

struct tpu_cube_detail {
	uint64_t sub_block;       /* tpu_hash of its id; 0 until it is known */
	struct tpu_notice notice; /* the latest that has been acted on */
	struct tpu_vm vms[TPU_CUBE_HOSTS];
};

/* Takes in a VM's resource. Returns whether it says anything new of a VM that was known. */
bool tpu_detail_absorb(struct tpu_compute *compute, uint32_t host,
		       const struct json_object *instance);

/* Reads the VMs that need it; with wants_all, also those that never were. */
enum tpu_status tpu_detail_refresh(struct tpu_compute *compute, uint32_t cube,
				   const struct tpu_cube_view *view, bool wants_all,
				   int64_t deadline_ms, struct tpu_error *err);

/* Sets the hosts' states, what is unfit and the time of maintenance. */
void tpu_detail_describe(const struct tpu_cube_detail *detail, const struct tpu_cube_view *view,
			 uint16_t present, struct tpu_cube_survey *result);

/* The places in the cube of a partition's hosts. */
uint16_t tpu_detail_places(const struct tpu_cube_detail *detail,
			   const struct tpu_partition *partition);
