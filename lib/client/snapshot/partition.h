/* The health and use of a cube's partitions: the 31 nodes of its tree, or its fixed slices. */
#pragma once

#include "lib/client/snapshot/snapshot.h"

#define TPU_MAX_PARTITIONS (TPU_TREE_SIZE - 1)

struct tpu_partition {
	uint32_t first_host;
	uint32_t n_hosts;
	struct tpu_shape shape;
	enum tpu_health health;    /* the worst of its hosts' */
	enum tpu_use use;          /* mixed unless all its hosts have one use, by one job */
	bool warm;                 /* all its hosts are */
	const struct tpu_job *job; /* NULL if mixed, hidden or none */
};

/* Largest first, then in tree order. Returns how many. */
size_t tpu_cube_partitions(const struct tpu_snapshot *snapshot, uint32_t cube,
			   struct tpu_partition partitions[TPU_MAX_PARTITIONS]);

/* Any run of hosts; its shape is left out. */
struct tpu_partition tpu_partition_of(const struct tpu_snapshot *snapshot, uint32_t first_host,
				      uint32_t n_hosts);

/* As a host list, with "-" for an absent host. The caller frees it. */
char *tpu_partition_hosts(const struct tpu_snapshot *snapshot,
			  const struct tpu_partition *partition);

/* Why the first host that has the partition's health has it; "" if Slurm gives no reason. */
const char *tpu_partition_reason(const struct tpu_snapshot *snapshot,
				 const struct tpu_partition *partition);

/* Its use in a word, which for a warm one is "warm". */
const char *tpu_partition_use_name(const struct tpu_partition *partition);
