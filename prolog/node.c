/* The node prolog: no job starts on chips that are missing, unbound or in use. */
#include "lib/base/chain.h"
#include "prolog/node_duty.h"

int tpu_node_prolog(struct tpu_duty *duty)
{
	int chained;

	/* The last job's epilog never ran if the host went down under it. */
	tpu_duty_sweep_fences(duty);
	if (!tpu_duty_hide_logs(duty))
		return 1;
	/* The site's script goes first, since it may be what sets the chips up. */
	chained = tpu_chain_run(duty->config->chain_prolog);
	return chained ? chained : !tpu_duty_make_ready(duty);
}
