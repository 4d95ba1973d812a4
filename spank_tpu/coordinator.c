#include "spank_tpu/coordinator.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/random.h"
#include "lib/client/node.h"
#include "lib/client/step.h"
#include "lib/model/inventory/hostlist.h"
#include "spank_tpu/handover.h"
#include "spank_tpu/part.h"

/* JAX's own range, which lies above Linux's ephemeral ports. */
#define FIRST_PORT 61440
#define N_PORTS 4096

/* Steps of one job count up from a start that other jobs, and other attempts, hardly share. */
static uint32_t choose_port(const struct tpu_job *job, uint32_t step_id)
{
	struct tpu_random random = { tpu_hash(job->record.grant.slices[0].name.text) ^
				     (uint64_t)job->start_time };
	const char *chosen = getenv("JAX_COORDINATOR_PORT");
	uint64_t port;

	if (chosen && tpu_parse_number(chosen, UINT16_MAX, &port))
		return port;
	return FIRST_PORT + (tpu_random_below(&random, N_PORTS) + step_id) % N_PORTS;
}

static void announce(const char *address, uint32_t port)
{
	char *value = tpu_format(strchr(address, ':') ? "[%s]:%u" : "%s:%u", address, port);

	setenv(TPU_COORDINATOR_VARIABLE, value, 1);
	free(value);
}

static enum tpu_status announce_first_host(uint32_t job_id, uint32_t step_id, uint32_t port,
					   struct tpu_error *err)
{
	char *address = NULL;
	char *host = NULL;
	enum tpu_status status = tpu_step_first_host(job_id, step_id, &host, err);

	if (!status) {
		address = tpu_node_address(host);
		announce(address, port);
		status = TPU_OK;
	}
	free(address);
	free(host);
	return status;
}

/* Steps that join agree on worker 0, and on the port before that of the job's first step. */
static void announce_first_worker(const struct tpu_job *job)
{
	struct tpu_names hosts;

	if (tpu_hostlist_expand(job->record.grant.slices[0].hosts, job->n_hosts, &hosts, NULL) ==
		    TPU_OK &&
	    hosts.count) {
		char *address = tpu_node_address(hosts.items[0]);

		announce(address, choose_port(job, N_PORTS - 1));
		free(address);
	}
	tpu_names_clear(&hosts);
}

void tpu_coordinator_choose(spank_t spank, const struct tpu_job *job)
{
	uint32_t n_hosts = 0;
	uint32_t step_id = 0;
	struct tpu_error err;
	uint32_t port;

	if (!job->record.grant.n_slices || spank_get_item(spank, S_JOB_STEPID, &step_id) ||
	    spank_get_item(spank, S_JOB_NNODES, &n_hosts))
		return;
	port = choose_port(job, step_id);
	if (n_hosts == 1 && job->n_hosts > 1 && tpu_part_is_joining())
		announce_first_worker(job);
	else if (n_hosts == 1)
		announce("127.0.0.1", port);
	else if (announce_first_host(job->id, step_id, port, &err))
		slurm_info("tpuslice: JAX must find its coordinator by itself: %s", err.text);
}
