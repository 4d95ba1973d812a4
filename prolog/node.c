/* The node prolog: no job starts on chips that are missing, unbound or in use. */
#include "lib/base/chain.h"
#include "lib/node/script.h"

static int run_prolog(struct tpu_node_script *script)
{
	int chained;

	/* The last job's epilog never ran if the host went down under it. */
	tpu_node_script_sweep_fences(script);
	if (!tpu_node_script_hide_logs(script))
		return 1;
	/* The site's script goes first, since it may be what sets the chips up. */
	chained = tpu_chain_run(script->config->chain_prolog);
	return chained ? chained : !tpu_node_script_make_ready(script);
}

int main(void)
{
	return tpu_node_script_main(run_prolog, tpu_node_script_drain);
}
