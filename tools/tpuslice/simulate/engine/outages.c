#include "tools/tpuslice/simulate/engine/outages.h"

#include "lib/policy/placement/board.h"
#include "tools/tpuslice/simulate/engine/draw.h"

enum stream {
	STREAM_SCATTER = 1,
	STREAM_FIRST_HOST
};

static void read_outage(const struct tpu_fault_trace *trace, struct tpu_outages *host)
{
	size_t first = trace->first_outage[host->node];
	size_t count = trace->first_outage[host->node + 1] - first;
	time_t origin = (time_t)(host->n_read / count) * trace->span_s - host->shift_s;

	host->current = trace->outages[first + host->n_read++ % count];
	host->current.start += origin;
	host->current.end += origin;
}

static time_t draw_seconds(struct tpu_outages *host, double mean_s)
{
	return (time_t)ceil(draw_exponential(&host->random, mean_s));
}

void tpu_outages_advance(const struct tpu_scenario *scenario, struct tpu_outages *host)
{
	if (scenario->faults && host->node < scenario->faults->n_nodes) {
		read_outage(scenario->faults, host);
	} else if (scenario->faults || !scenario->mean_up_s) {
		host->current = (struct tpu_outage){ TPU_FOREVER, TPU_FOREVER };
	} else {
		host->current.start = host->current.end + draw_seconds(host, scenario->mean_up_s);
		host->current.end =
			host->current.start + draw_seconds(host, scenario->mean_repair_s);
	}
}

/* As many hosts are down at time 0 as at any other. */
static void start_drawn(const struct tpu_scenario *scenario, uint64_t seed, uint32_t id,
			struct tpu_outages *host)
{
	double cycle_s = scenario->mean_up_s + scenario->mean_repair_s;

	*host = (struct tpu_outages){ .random = draw_stream(seed, STREAM_FIRST_HOST + id) };
	if (scenario->mean_up_s && draw_uniform(&host->random) * cycle_s < scenario->mean_repair_s)
		host->current.end = draw_seconds(host, scenario->mean_repair_s);
	else
		tpu_outages_advance(scenario, host);
}

static void start_traced(const struct tpu_scenario *scenario, uint64_t seed, uint32_t n_hosts,
			 struct tpu_outages *hosts)
{
	struct tpu_random random = draw_stream(seed, STREAM_SCATTER);
	uint32_t n_traced = scenario->n_traced_hosts;
	time_t shift_s = 0;

	for (uint32_t i = 0; i < n_hosts; i++) {
		uint32_t n_of_copy = n_hosts - (i - i % n_traced);
		uint32_t other = tpu_random_below(&random, i + 1);
		struct tpu_outages host = { .node = i % n_traced };

		if (i && !host.node)
			shift_s =
				(time_t)(draw_uniform(&random) * (double)scenario->faults->span_s);
		/* The nodes that fail come first, so a partial copy is an even sample of all. */
		if (n_of_copy < n_traced)
			host.node = (uint32_t)((host.node + draw_uniform(&random)) * n_traced /
					       n_of_copy);
		host.shift_s = shift_s;
		do
			tpu_outages_advance(scenario, &host);
		while (host.current.end < 0);
		hosts[i] = hosts[other];
		hosts[other] = host;
	}
}

void tpu_outages_start(const struct tpu_scenario *scenario, uint64_t seed,
		       struct tpu_outages *hosts)
{
	uint32_t n_hosts = scenario->n_cubes * TPU_CUBE_HOSTS;

	if (scenario->faults) {
		start_traced(scenario, seed, n_hosts, hosts);
		return;
	}
	for (uint32_t id = 0; id < n_hosts; id++)
		start_drawn(scenario, seed, id, &hosts[id]);
}
