#include "lib/node/burn_in.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/chain.h"
#include "lib/base/process.h"
#include "lib/client/node.h"
#include "lib/model/config/trust.h"
#include "lib/node/config.h"
#include "lib/reconcile/outage.h"

/* The reason's time; 0 unless the host is idle and waits for its burn-in. */
static time_t due_since(const char *host)
{
	struct tpu_nodes nodes;
	time_t since = 0;

	if (tpu_nodes_load_one(host, &nodes, NULL) == TPU_OK && !nodes.items->allocated &&
	    !nodes.items->completing && tpu_outage_of_node(nodes.items) == TPU_OUTAGE_BURN_IN)
		since = nodes.items->reason_time;
	tpu_nodes_clear(&nodes);
	return since;
}

static enum tpu_status run(const char *program, struct tpu_error *err)
{
	int status;

	if (program && tpu_trust_file(program, err) != TPU_OK)
		return err->code;
	status = tpu_chain_run(program);
	return status ? tpu_fail(err, TPU_HARDWARE, "status %d", status) : TPU_OK;
}

void tpu_burn_in_start(const struct tpu_node_script *script)
{
	char *lock_path = tpu_node_spool_path(script->host, "tpuslice-burn-in.lock");
	int lock =
		lock_path ? open(lock_path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600) : -1;
	time_t since =
		lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0 ? due_since(script->host) : 0;

	/* Slurm gives a health check one minute. */
	if (since && tpu_process_detach() == 0) {
		struct tpu_error fault, err;
		bool passed = run(script->config->burn_in_program, &fault) == TPU_OK;

		/* A fault, or an admin's drain, may have come meanwhile. */
		if (due_since(script->host) == since &&
		    (passed ? tpu_nodes_resume(script->host, &err)
			    : tpu_nodes_drain(
				      script->host,
				      tpu_outage_reason(TPU_OUTAGE_BURN_IN_FAILED, fault.text).text,
				      &err)))
			tpu_node_script_log(err.text);
		_exit(EXIT_SUCCESS);
	}
	if (lock >= 0)
		close(lock);
	free(lock_path);
}
