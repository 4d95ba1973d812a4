#include "lib/node/script.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#include "lib/base/clock.h"
#include "lib/client/controller.h"
#include "lib/client/job.h"
#include "lib/node/fence/fence.h"
#include "lib/node/leftovers.h"
#include "lib/node/release.h"
#include "lib/reconcile/outage.h"

#define POLL_MS 200
#define UNCLEAN_PREFIX "Epilog error: " /* begins as Slurm's own reason does */

void tpu_node_script_log(const char *message)
{
	fprintf(stderr, "tpuslice: %s\n", message);
	syslog(LOG_DAEMON | LOG_WARNING, "%s", message);
}

enum tpu_status tpu_node_script_inspect(struct tpu_node_script *script, struct tpu_error *err)
{
	enum tpu_status status =
		tpu_chips_find(script->sysfs_root, script->pod->generation, &script->chips, err);

	if (status)
		return status;
	return tpu_chips_check(&script->chips, script->pod->chips_per_host, script->device_root,
			       err);
}

enum tpu_status tpu_node_script_release(const struct tpu_node_script *script, struct tpu_error *err)
{
	enum tpu_status status = tpu_chips_check_free(&script->chips, script->device_root, err);

	return status ? status : tpu_lock_file_clear(script->lock_file, err);
}

/* Jobs without a slice can share a host, where the chips may rightly be a neighbour's. */
static bool may_share_host(const struct tpu_node_script *script)
{
	const char *text = getenv("SLURM_JOB_ID");
	struct tpu_job job;
	bool has_slice;
	uint64_t id;

	if (!script->config->allow_plain_jobs || !text ||
	    !tpu_parse_number(text, UINT32_MAX, &id) || tpu_job_load(id, &job, NULL))
		return false;
	has_slice = job.has_record;
	tpu_job_clear(&job);
	return !has_slice;
}

/* Everyone reads a drain reason, and the holder tells who ran what here. */
static void conceal_holder(struct tpu_error *fault)
{
	struct tpu_controller controller;

	if (tpu_controller_load(&controller, NULL) || controller.hides_jobs) {
		tpu_node_script_log(fault->text);
		tpu_error_set(fault, fault->code,
			      "a process that syslog names holds a chip or libtpu's lock");
	}
	tpu_controller_clear(&controller);
}

static enum tpu_status wait_for_release(const struct tpu_node_script *script, struct tpu_error *err)
{
	uint32_t timeout_s = script->config->chip_release_timeout_s;
	int64_t deadline_ms = tpu_now_ms() + (int64_t)timeout_s * 1000;
	enum tpu_status status;

	while ((status = tpu_node_script_release(script, err)) == TPU_CONFLICT) {
		if (tpu_now_ms() >= deadline_ms) {
			conceal_holder(err);
			return tpu_fail(err, TPU_TIMEOUT, "%s after %u s", err->text, timeout_s);
		}
		tpu_sleep_ms(POLL_MS);
	}
	return status;
}

bool tpu_node_script_make_ready(struct tpu_node_script *script)
{
	struct tpu_error fault;

	if (!script->pod || may_share_host(script) ||
	    (!tpu_node_script_inspect(script, &fault) && !wait_for_release(script, &fault)))
		return true;
	tpu_node_script_drain(script, &fault);
	return false;
}

bool tpu_node_script_hide_logs(const struct tpu_node_script *script)
{
	struct tpu_error fault;

	if (!script->log_directory || !tpu_leftover_hide_logs(script->log_directory, &fault))
		return true;
	tpu_node_script_drain_unclean(script, &fault);
	return false;
}

void tpu_node_script_sweep_fences(const struct tpu_node_script *script)
{
	const char *job = getenv("SLURM_JOB_ID");
	struct tpu_error err;

	if (!script->config->trusted_network &&
	    tpu_fences_sweep(script->host, job ? strtoul(job, NULL, 10) : 0, &err))
		tpu_node_script_log(err.text);
}

static bool may_set_reason(const struct tpu_node *node, const char *reason)
{
	if (!node->drained)
		return true;
	if (tpu_starts_with(node->reason, TPU_HOST_CHECK_PREFIX))
		return strcmp(node->reason, reason) != 0;
	return tpu_starts_with(reason, UNCLEAN_PREFIX) &&
	       tpu_outage_is_watched(tpu_outage_of_reason(node->reason));
}

static void drain(const struct tpu_node_script *script, const char *prefix,
		  const struct tpu_error *fault)
{
	char reason[sizeof(TPU_HOST_CHECK_PREFIX) + TPU_ERROR_MAX];
	struct tpu_nodes nodes;
	struct tpu_error err;

	tpu_node_script_log(fault->text);
	snprintf(reason, sizeof(reason), "%s%s", prefix, fault->text);
	if (tpu_nodes_load_one(script->host, &nodes, &err) ||
	    (may_set_reason(nodes.items, reason) && tpu_nodes_drain(script->host, reason, &err)))
		tpu_node_script_log(err.text);
	tpu_nodes_clear(&nodes);
}

void tpu_node_script_drain(const struct tpu_node_script *script, const struct tpu_error *fault)
{
	drain(script, TPU_HOST_CHECK_PREFIX, fault);
}

void tpu_node_script_drain_unclean(const struct tpu_node_script *script,
				   const struct tpu_error *fault)
{
	drain(script, UNCLEAN_PREFIX, fault);
}
