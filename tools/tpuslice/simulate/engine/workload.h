/* The stream of jobs, from a trace or a mix, each rounded up to a slice. */
#pragma once

#include "lib/base/random.h"
#include "tools/tpuslice/simulate/engine/simulate.h"

struct tpu_arrival {
	time_t time; /* from 0; of no meaning with a backlog */
	time_t run_s;
	time_t limit_s;
	uint32_t size;
};

/* A plain value: a copy gives the same jobs again. */
struct tpu_workload {
	const struct tpu_scenario *scenario;
	struct tpu_random random;
	size_t n_read;
	uint64_t n_too_large;
	double clock;
	double mean_gap_s;
	double total_weight;
};

struct tpu_workload tpu_workload_start(const struct tpu_scenario *scenario, uint64_t seed);

/* False at the end of a trace; a mix has no end. */
bool tpu_workload_next(struct tpu_workload *workload, struct tpu_arrival *arrival);

/* Adds to demand, per size, a number in proportion to the time that such slices are wanted for. */
void tpu_workload_demand(struct tpu_workload workload, double demand[TPU_MAX_SIZES]);

/* The generation of the simulated pod. */
const struct tpu_generation *tpu_simulated_generation(void);

/* False if the generation has no slice of that size. */
bool tpu_size_shape(uint32_t size, struct tpu_shape *shape);
