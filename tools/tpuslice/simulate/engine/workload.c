#include "tools/tpuslice/simulate/engine/workload.h"

#include <strings.h>

#include "tools/tpuslice/simulate/engine/draw.h"

#define MEDIAN_RUN_S (2.0 * TPU_HOUR_S)
#define RUN_SIGMA 1.5
#define SHORTEST_RUN_S 300.0
#define LONGEST_RUN_S (7.0 * TPU_DAY_S)
#define MEAN_RUN_S 21510.0 /* of that distribution, with its bounds */
#define MAX_LIMIT_FACTOR 3

static const struct tpu_mix mixes[] = {
	{ .name = "count", .max_cubes = TPU_MAX_POD_CUBES },
	{ .name = "cap8", .max_cubes = 8 },
	{ .name = "hours", .max_cubes = TPU_MAX_POD_CUBES, .by_host_hours = true },
};

static const struct share {
	uint32_t n_hosts;
	double weight;
} shares[] = {
	{ 1, 9.2 },   { 2, 4.7 },   { 4, 6.4 },   { 8, 8.9 },   { 16, 13.9 },
	{ 32, 17.5 }, { 48, 0.7 },  { 64, 11.7 }, { 96, 0.1 },  { 128, 11.9 },
	{ 192, 0.7 }, { 256, 3.7 }, { 384, 0.3 }, { 512, 1.7 }, { 768, 6.1 },
};

const struct tpu_mix *tpu_mix_find(const char *name)
{
	for (size_t i = 0; i < TPU_COUNT(mixes); i++) {
		if (strcasecmp(name, mixes[i].name) == 0)
			return &mixes[i];
	}
	return NULL;
}

const struct tpu_generation *tpu_simulated_generation(void)
{
	return tpu_generation_find("tpu7x");
}

bool tpu_size_shape(uint32_t size, struct tpu_shape *shape)
{
	return tpu_shape_of_chips(tpu_simulated_generation(), tpu_size_hosts(size) * TPU_HOST_CHIPS,
				  shape);
}

/* In proportion to the number of such jobs. */
static double job_weight(const struct tpu_scenario *scenario, const struct share *share)
{
	if (share->n_hosts > scenario->mix->max_cubes * TPU_CUBE_HOSTS ||
	    share->n_hosts > scenario->n_cubes * TPU_CUBE_HOSTS)
		return 0;
	return scenario->mix->by_host_hours ? share->weight / share->n_hosts : share->weight;
}

struct tpu_workload tpu_workload_start(const struct tpu_scenario *scenario, uint64_t seed)
{
	struct tpu_workload workload = { .scenario = scenario, .random = draw_stream(seed, 0) };
	double weighted_hosts = 0;

	if (scenario->jobs)
		return workload;
	for (size_t i = 0; i < TPU_COUNT(shares); i++) {
		workload.total_weight += job_weight(scenario, &shares[i]);
		weighted_hosts += job_weight(scenario, &shares[i]) * shares[i].n_hosts;
	}
	if (!scenario->backlog)
		workload.mean_gap_s = MEAN_RUN_S * weighted_hosts / workload.total_weight /
				      (scenario->load * scenario->n_cubes * TPU_CUBE_HOSTS);
	return workload;
}

static void draw_job(struct tpu_workload *workload, struct tpu_arrival *arrival)
{
	double pick = draw_uniform(&workload->random) * workload->total_weight;
	double run_s = draw_log_normal(&workload->random, MEDIAN_RUN_S, RUN_SIGMA);
	size_t i = 0;

	while ((pick -= job_weight(workload->scenario, &shares[i])) > 0 &&
	       i + 1 < TPU_COUNT(shares))
		i++;
	workload->clock += draw_exponential(&workload->random, workload->mean_gap_s);
	*arrival = (struct tpu_arrival){
		.time = (time_t)workload->clock,
		.run_s = (time_t)fmin(fmax(run_s, SHORTEST_RUN_S), LONGEST_RUN_S),
		.size = tpu_size_of_hosts(shares[i].n_hosts),
	};
}

/* Some numbers of cubes, large primes for one, make no legal shape. */
static bool round_up_to_slice(const struct tpu_scenario *scenario, uint32_t n_units, uint32_t *size)
{
	struct tpu_shape shape;

	*size = tpu_size_of_hosts((n_units - 1) / scenario->units_per_host + 1);
	for (; *size < TPU_SUB_CUBE_SIZES + scenario->n_cubes; ++*size) {
		if (*size <= TPU_SUB_CUBE_SIZES || tpu_size_shape(*size, &shape))
			return true;
	}
	return false;
}

static bool read_job(struct tpu_workload *workload, struct tpu_arrival *arrival)
{
	const struct tpu_job_trace *trace = workload->scenario->jobs;

	while (workload->n_read < trace->n_jobs) {
		const struct tpu_traced_job *job = &trace->jobs[workload->n_read++];

		*arrival = (struct tpu_arrival){
			.time = job->submit_time - trace->jobs[0].submit_time,
			.run_s = job->run_s,
			.limit_s = job->limit_s,
		};
		if (round_up_to_slice(workload->scenario, job->size, &arrival->size))
			return true;
		workload->n_too_large++;
	}
	return false;
}

bool tpu_workload_next(struct tpu_workload *workload, struct tpu_arrival *arrival)
{
	if (!workload->scenario->jobs)
		draw_job(workload, arrival);
	else if (!read_job(workload, arrival))
		return false;
	if (!arrival->limit_s)
		arrival->limit_s =
			(time_t)((double)arrival->run_s *
				 (1 + (MAX_LIMIT_FACTOR - 1) * draw_uniform(&workload->random)));
	return true;
}

void tpu_workload_demand(struct tpu_workload workload, double demand[TPU_MAX_SIZES])
{
	struct tpu_arrival arrival;

	if (workload.scenario->jobs) {
		while (read_job(&workload, &arrival))
			demand[arrival.size] += (double)arrival.run_s;
		return;
	}
	for (size_t i = 0; i < TPU_COUNT(shares); i++)
		demand[tpu_size_of_hosts(shares[i].n_hosts)] +=
			job_weight(workload.scenario, &shares[i]);
}
