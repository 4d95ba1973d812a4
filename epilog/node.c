/* The node epilog: the host stays COMPLETING, and so out of reach, until its chips are free. */
#include "lib/base/chain.h"
#include "prolog/node_duty.h"

int tpu_node_epilog(struct tpu_duty *duty)
{
	/* The site's script goes first, since it may be what ends stray processes. */
	int chained = tpu_chain_run(duty->config->chain_epilog);
	struct tpu_error fault;
	bool is_ready;

	if (chained) {
		tpu_error_set(&fault, TPU_IO, "%s ended with status %d", duty->config->chain_epilog,
			      chained);
		tpu_duty_drain_unclean(duty, &fault);
	}
	is_ready = tpu_duty_make_ready(duty);
	tpu_duty_sweep_fences(duty);
	return tpu_duty_hide_logs(duty) && is_ready ? chained : 1;
}
