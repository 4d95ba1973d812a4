/* The node epilog: the host stays COMPLETING, and so out of reach, until its chips are free. */
#include "lib/base/chain.h"
#include "lib/node/script.h"

static int run_epilog(struct tpu_node_script *script)
{
	/* The site's script goes first, since it may be what ends stray processes. */
	int chained = tpu_chain_run(script->config->chain_epilog);
	struct tpu_error fault;
	bool is_ready;

	if (chained) {
		tpu_error_set(&fault, TPU_IO, "%s ended with status %d",
			      script->config->chain_epilog, chained);
		tpu_node_script_drain_unclean(script, &fault);
	}
	is_ready = tpu_node_script_make_ready(script);
	tpu_node_script_sweep_fences(script);
	return tpu_node_script_hide_logs(script) && is_ready ? chained : 1;
}

int main(void)
{
	return tpu_node_script_main(run_epilog, tpu_node_script_drain_unclean);
}
