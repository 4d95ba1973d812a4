/* The health check: drains a host before a job lands on it, and resumes those that it can. */
#include <stdlib.h>

#include "lib/base/chain.h"
#include "lib/node/plugin.h"
#include "prolog/node_config.h"
#include "prolog/node_duty.h"

/* Where no chip is checked, only the configuration can be known to be mended. */
static bool is_mended(const struct tpu_duty *duty, const struct tpu_node *node)
{
	if (!node->drained || node->allocated || node->completing)
		return false;
	if (!duty->pod)
		return tpu_starts_with(node->reason, TPU_HOST_CHECK_PREFIX TPU_NO_CONFIG);
	return tpu_starts_with(node->reason, TPU_HOST_CHECK_PREFIX) &&
	       !tpu_duty_release(duty, NULL);
}

static void resume_if_mended(const struct tpu_duty *duty)
{
	struct tpu_nodes nodes;
	struct tpu_error err;

	if (tpu_nodes_load_one(duty->host, &nodes, &err) ||
	    (is_mended(duty, nodes.items) && tpu_nodes_resume(duty->host, &err)))
		tpu_duty_log(err.text);
	tpu_nodes_clear(&nodes);
}

/* Without it, tasks would start with no TPU environment. Unreadable files prove nothing. */
static bool lacks_spank_plugin(struct tpu_error *fault)
{
	struct tpu_slurm_conf conf = { 0 };
	char *conf_path = tpu_slurm_conf_find();
	char *plugin = NULL;
	bool is_missing = !tpu_slurm_conf_read(conf_path, &conf, fault) &&
			  tpu_spank_find(&conf, &plugin, fault) == TPU_NOT_FOUND;

	tpu_slurm_conf_clear(&conf);
	free(conf_path);
	free(plugin);
	return is_missing;
}

int tpu_node_health_check(struct tpu_duty *duty)
{
	int chained = tpu_chain_run(duty->config->chain_health_check);
	struct tpu_error fault;

	tpu_duty_sweep_fences(duty);
	if (tpu_node_config_keep(duty->host, duty->config, &fault))
		tpu_duty_log(fault.text);
	if (duty->pod && (tpu_duty_inspect(duty, &fault) || lacks_spank_plugin(&fault))) {
		tpu_duty_drain(duty, &fault);
		return 1;
	}
	resume_if_mended(duty);
	return chained;
}
