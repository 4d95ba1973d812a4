/* Split cubes, and the commands that would make them whole for the jobs that wait. */
#pragma once

#include "lib/client/snapshot/queue.h"

/* A cube that has idle hosts, but also jobs or hosts that are out. */
struct tpu_split_cube {
	uint32_t cube;
	uint16_t idle;
	uint16_t busy;
	uint16_t out;
};

/* Those that are nearest to whole come first. The caller frees *cubes. */
size_t tpu_find_split_cubes(const struct tpu_snapshot *snapshot, struct tpu_split_cube **cubes);

/* The job on that host of the cube, if it has none of the hosts before it; else NULL. */
const struct tpu_job *tpu_job_first_at(const struct tpu_snapshot *snapshot, uint32_t cube,
				       uint32_t place);

struct tpu_remedy {
	struct tpu_text commands; /* each ends in a newline */
	uint32_t n_hosts;         /* that waiting jobs would then start on */
	bool moves;
	bool needs_repair;
};

/* Tries them on the board, which it leaves changed. The caller clears the commands. */
struct tpu_remedy tpu_find_remedy(struct tpu_queue *queue, const struct tpu_split_cube *cubes,
				  size_t n_cubes);
