#include "tools/tpuslice/occupants.h"

#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/base/timestamp.h"
#include "lib/client/job.h"
#include "lib/client/node.h"
#include "lib/client/snapshot/capacity.h"
#include "lib/policy/placement/grant.h"

#define POLL_MS 1000

static bool runs_on(const struct tpu_inventory *inventory, const struct tpu_job *job,
		    const uint16_t *hosts)
{
	uint16_t *own = tpu_alloc(inventory->n_cubes, sizeof(*own));
	bool runs = false;

	tpu_hosts_add_list(inventory, job->hosts, own, NULL);
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++)
		runs |= own[cube] & hosts[cube];
	free(own);
	return runs;
}

static bool has_limit(const struct tpu_job *job)
{
	return job->time_limit_minutes && job->end_time - time(NULL) < TPU_IN_SIGHT_S;
}

static void add_job(struct json_object *object, const struct tpu_job *job, bool will_move)
{
	tpu_json_set_int(object, "job", job->id);
	tpu_json_set_string(object, "user", tpu_user_name(job->user));
	tpu_json_set_string(object, "hosts", job->hosts);
	tpu_json_set_bool(object, "moves", will_move);
	if (has_limit(job))
		tpu_json_set_int(object, "end_time", job->end_time);
}

enum tpu_status tpu_occupants_list(const struct tpu_site *site, const uint16_t *hosts, bool moves,
				   struct json_object *array, struct tpu_error *err)
{
	struct tpu_jobs jobs;
	enum tpu_status status = tpu_jobs_load(&jobs, err);

	for (size_t i = 0; i < jobs.count; i++) {
		const struct tpu_job *job = &jobs.items[i];
		bool will_move = moves && job->has_record && job->requeue && !job->cron;

		if (!tpu_job_holds_hosts(job) || !runs_on(&site->config->inventory, job, hosts))
			continue;
		if (array)
			add_job(tpu_json_push_object(array), job, will_move);
		else if (will_move)
			printf("job %u on %s will be warned and moved\n", job->id, job->hosts);
		else
			printf("job %u on %s %sruns on, until %s\n", job->id, job->hosts,
			       moves ? "cannot be requeued, and " : "",
			       has_limit(job) ? tpu_timestamp_format(job->end_time).text
					      : "it ends");
	}
	tpu_jobs_clear(&jobs);
	return status;
}

/* TPU_NOT_NOW while a job is left, or the watcher has yet to drain a host. */
static enum tpu_status check_empty(const struct tpu_inventory *inventory,
				   const struct tpu_nodes *nodes, const uint16_t *hosts,
				   time_t from, struct tpu_error *err)
{
	enum tpu_status status = time(NULL) < from ? TPU_NOT_NOW : TPU_OK;

	for (size_t i = 0; i < nodes->count; i++) {
		const struct tpu_node *node = &nodes->items[i];
		uint32_t host = tpu_inventory_host(inventory, node->name);

		if (host == TPU_NO_HOST || !tpu_hosts_contain(hosts, host))
			continue;
		if (!node->drained && !node->record.drain.time)
			return tpu_fail(err, TPU_CONFLICT, "%s has been resumed", node->name);
		if (!node->drained || node->allocated || node->completing)
			status = TPU_NOT_NOW;
	}
	return status;
}

enum tpu_status tpu_occupants_await(const struct tpu_site *site, const uint16_t *hosts, time_t from,
				    struct tpu_error *err)
{
	enum tpu_status status;

	fflush(stdout);
	do {
		struct tpu_nodes nodes;

		status = tpu_nodes_load(&nodes, err);
		if (status == TPU_OK)
			status = check_empty(&site->config->inventory, &nodes, hosts, from, err);
		tpu_nodes_clear(&nodes);
		if (status == TPU_NOT_NOW || status == TPU_IO)
			tpu_sleep_ms(POLL_MS);
	} while (status == TPU_NOT_NOW || status == TPU_IO);
	return status;
}
