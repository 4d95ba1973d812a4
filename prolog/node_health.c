/* The health check: drains a host before a job lands on it, and resumes those that it can. */
#include "lib/base/chain.h"
#include "prolog/node_duty.h"

static bool awaits_recheck(const struct tpu_node *node)
{
	return node->drained && !node->allocated && !node->completing &&
	       tpu_starts_with(node->reason, TPU_HOST_CHECK_PREFIX);
}

static void resume_if_mended(const struct tpu_duty *duty)
{
	struct tpu_nodes nodes;
	struct tpu_error err;

	if (tpu_nodes_load_one(duty->host, &nodes, &err) ||
	    (awaits_recheck(nodes.items) && !tpu_duty_release(duty, NULL) &&
	     tpu_nodes_resume(duty->host, &err)))
		tpu_duty_log(err.text);
	tpu_nodes_clear(&nodes);
}

int tpu_node_health_check(struct tpu_duty *duty)
{
	int chained = tpu_chain_run(duty->config->chain_health_check);
	struct tpu_error fault;

	if (!duty->pod)
		return chained;
	if (tpu_duty_inspect(duty, &fault)) {
		tpu_duty_drain(duty, &fault);
		return 1;
	}
	resume_if_mended(duty);
	return chained;
}
