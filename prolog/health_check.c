/* The health check: drains a host before a job lands on it, and resumes those that it can. */
#include <stdlib.h>

#include "lib/base/chain.h"
#include "lib/node/burn_in.h"
#include "lib/node/config.h"
#include "lib/node/plugin.h"
#include "lib/node/script.h"
#include "lib/reconcile/outage.h"

/* Where no chip is checked, only the configuration can be known to be mended. */
static bool is_mended(const struct tpu_node_script *script, const struct tpu_node *node)
{
	if (!node->drained || node->allocated || node->completing)
		return false;
	if (!script->pod)
		return tpu_starts_with(node->reason, TPU_HOST_CHECK_PREFIX TPU_NO_CONFIG);
	return tpu_starts_with(node->reason, TPU_HOST_CHECK_PREFIX) &&
	       !tpu_node_script_release(script, NULL);
}

static void resume_if_mended(const struct tpu_node_script *script)
{
	bool burns_in = script->config->burn_in_program && script->sysfs_root;
	struct tpu_nodes nodes;
	struct tpu_error err;
	enum tpu_status status = tpu_nodes_load_one(script->host, &nodes, &err);
	bool is_due = !status && tpu_outage_of_node(nodes.items) == TPU_OUTAGE_BURN_IN;

	if (!status && is_mended(script, nodes.items)) {
		is_due = burns_in;
		status = burns_in
				 ? tpu_nodes_drain(script->host,
						   tpu_outage_reason(TPU_OUTAGE_BURN_IN, NULL).text,
						   &err)
				 : tpu_nodes_resume(script->host, &err);
	}
	if (status)
		tpu_node_script_log(err.text);
	else if (is_due)
		tpu_burn_in_start(script);
	tpu_nodes_clear(&nodes);
}

/*
 * Without it, tasks would start with no TPU environment. Unreadable files prove nothing, and slurmd
 * still runs this check for a while after the files have turned tpuslice off.
 */
static bool lacks_spank_plugin(struct tpu_error *fault)
{
	struct tpu_slurm_conf conf = { 0 };
	char *conf_path = tpu_slurm_conf_find();
	char *plugin = NULL;
	bool is_missing =
		!tpu_slurm_conf_read(conf_path, &conf, fault) &&
		tpu_starts_with(tpu_slurm_conf_get(&conf, "SelectType", ""), "select/tpuslice") &&
		tpu_spank_find(&conf, &plugin, fault) == TPU_NOT_FOUND;

	tpu_slurm_conf_clear(&conf);
	free(conf_path);
	free(plugin);
	return is_missing;
}

static int check_health(struct tpu_node_script *script)
{
	int chained = tpu_chain_run(script->config->chain_health_check);
	struct tpu_error fault;

	tpu_node_script_sweep_fences(script);
	if (tpu_node_config_keep(script->host, script->config, &fault))
		tpu_node_script_log(fault.text);
	if (script->pod &&
	    (tpu_node_script_inspect(script, &fault) || lacks_spank_plugin(&fault))) {
		tpu_node_script_drain(script, &fault);
		return 1;
	}
	resume_if_mended(script);
	return chained;
}

int main(void)
{
	return tpu_node_script_main(check_health, tpu_node_script_drain);
}
