#include "lib/client/snapshot/snapshot.h"

#include <stdlib.h>

#include "lib/model/inventory/hostlist.h"

/* A notice further ahead is the normal state of a pod. */
#define MAINTENANCE_IN_SIGHT_S (7 * 86400)

const char *const tpu_health_names[TPU_HEALTH_KINDS] = {
	[TPU_HEALTH_GOOD] = "healthy",       [TPU_HEALTH_REROUTED] = "degraded",
	[TPU_HEALTH_ENDING] = "maintenance", [TPU_HEALTH_DRAINED] = "drained",
	[TPU_HEALTH_DOWN] = "down",          [TPU_HEALTH_ABSENT] = "absent",
};

const char *const tpu_use_names[TPU_USE_KINDS] = {
	[TPU_USE_FREE] = "free",           [TPU_USE_SPARE] = "spare",
	[TPU_USE_RESERVED] = "reserved",   [TPU_USE_FOREIGN] = "foreign",
	[TPU_USE_RELEASING] = "releasing", [TPU_USE_FORMING] = "forming",
	[TPU_USE_RUNNING] = "running",     [TPU_USE_MIXED] = "mixed",
	[TPU_USE_KEPT] = "kept",
};

static enum tpu_health health_of(const struct tpu_node *node, time_t now)
{
	if (!node)
		return TPU_HEALTH_ABSENT;
	if (!node->usable)
		return node->drained && !node->down ? TPU_HEALTH_DRAINED : TPU_HEALTH_DOWN;
	return node->record.end_time && node->record.end_time - now < MAINTENANCE_IN_SIGHT_S
		       ? TPU_HEALTH_ENDING
		       : TPU_HEALTH_GOOD;
}

/* What a node alone tells, which is all there is of a hidden job. */
static enum tpu_use use_of(const struct tpu_node *node)
{
	if (!node)
		return TPU_USE_FREE;
	if (node->allocated)
		return TPU_USE_RUNNING;
	if (node->completing)
		return TPU_USE_RELEASING;
	if (node->record.foreign)
		return TPU_USE_FOREIGN;
	return node->reserved ? TPU_USE_RESERVED : TPU_USE_FREE;
}

static void view_nodes(struct tpu_snapshot *snapshot)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;

	for (uint32_t id = 0; id < inventory->n_cubes * TPU_CUBE_HOSTS; id++) {
		const char *name = inventory->hosts[id].name;
		const struct tpu_node *node = name ? tpu_nodes_find(&snapshot->nodes, name) : NULL;

		snapshot->hosts[id] = (struct tpu_host_view){
			.health = health_of(node, snapshot->now),
			.use = use_of(node),
			.node = node,
		};
	}
}

/* A running job outranks one that is leaving; of two that share a host, the later to end counts. */
static bool takes_over(const struct tpu_host_view *host, const struct tpu_job *job,
		       enum tpu_use use)
{
	if (use == TPU_USE_RELEASING)
		return host->use <= TPU_USE_RELEASING &&
		       !(host->node && host->node->record.freed &&
			 host->node->record.freed >= job->end_time &&
			 job->state != TPU_JOB_PENDING);
	return !host->job || host->use == TPU_USE_RELEASING || host->job->end_time < job->end_time;
}

static void view_holder(struct tpu_snapshot *snapshot, const struct tpu_job *job,
			const char *hostlist, enum tpu_use use)
{
	struct tpu_names names;

	/* A list that cannot be read is of names that the inventory cannot have. */
	tpu_hostlist_expand(hostlist, snapshot->nodes.count, &names, NULL);
	for (size_t i = 0; i < names.count; i++) {
		uint32_t id = tpu_inventory_host(&snapshot->config->inventory, names.items[i]);

		if (id != TPU_NO_HOST && takes_over(&snapshot->hosts[id], job, use)) {
			snapshot->hosts[id].use = use;
			snapshot->hosts[id].job = job;
		}
	}
	tpu_names_clear(&names);
}

static void view_job(struct tpu_snapshot *snapshot, const struct tpu_job *job)
{
	const struct tpu_grant *grant = &job->record.grant;

	if (tpu_job_holds_hosts(job)) {
		view_holder(snapshot, job, job->hosts,
			    job->configuring ? TPU_USE_FORMING : TPU_USE_RUNNING);
		return;
	}
	if (!job->completing)
		return;
	if (!job->has_record) {
		view_holder(snapshot, job, job->hosts, TPU_USE_RELEASING);
		return;
	}
	/* Slurm has let go of the hosts while the slice is still being deformed. */
	for (uint32_t i = 0; i < grant->n_slices; i++)
		view_holder(snapshot, job, grant->slices[i].hosts, TPU_USE_RELEASING);
}

/* 0 if the host is not held. */
static time_t release_time(const struct tpu_snapshot *snapshot, const struct tpu_host_view *host)
{
	switch (host->use) {
	case TPU_USE_FREE:
	case TPU_USE_FOREIGN:
		return 0;
	case TPU_USE_RELEASING:
		return snapshot->now + 1;
	default:
		if (!host->job)
			return TPU_FOREVER;
		return host->job->end_time > snapshot->now ? host->job->end_time
							   : snapshot->now + 1;
	}
}

static void put_on_board(struct tpu_snapshot *snapshot, uint32_t id)
{
	const struct tpu_host_view *host = &snapshot->hosts[id];
	uint32_t cube = id / TPU_CUBE_HOSTS;
	struct tpu_cube_state *state = &snapshot->board->cubes[cube];
	time_t release = release_time(snapshot, host);
	uint16_t mask = tpu_run_mask(id, 1);

	if (!tpu_health_is_usable(host->health))
		state->working &= ~mask;
	if (!host->node)
		return;
	state->reserved |= host->node->reserved;
	tpu_board_add_node_record(snapshot->board, id, &host->node->record, snapshot->now);
	if (release)
		tpu_board_occupy(snapshot->board, cube, mask,
				 host->job ? (uint32_t)(host->job - snapshot->jobs.items)
					   : TPU_NO_ALLOCATION,
				 release);
}

void tpu_snapshot_derive(struct tpu_snapshot *snapshot)
{
	const struct tpu_inventory *inventory = &snapshot->config->inventory;
	uint32_t n_ids = inventory->n_cubes * TPU_CUBE_HOSTS;

	snapshot->hosts = tpu_alloc(n_ids, sizeof(*snapshot->hosts));
	snapshot->board = tpu_board_create(inventory);
	view_nodes(snapshot);
	for (size_t i = 0; i < snapshot->jobs.count; i++)
		view_job(snapshot, &snapshot->jobs.items[i]);
	for (uint32_t id = 0; id < n_ids; id++)
		put_on_board(snapshot, id);
	tpu_board_choose_spares(snapshot->board, snapshot->config->spare_cubes);
	for (uint32_t id = 0; id < n_ids; id++) {
		struct tpu_host_view *host = &snapshot->hosts[id];

		if (host->use == TPU_USE_FREE && snapshot->board->cubes[id / TPU_CUBE_HOSTS].spare)
			host->use = TPU_USE_SPARE;
		host->warm = host->use == TPU_USE_FREE && host->node &&
			     host->node->record.warm.until > snapshot->now;
	}
}

enum tpu_status tpu_snapshot_load(struct tpu_snapshot *snapshot, struct tpu_error *err)
{
	enum tpu_status status;

	*snapshot = (struct tpu_snapshot){ 0 };
	status = tpu_controller_load(&snapshot->controller, err);
	if (status == TPU_OK)
		status = tpu_controller_config(&snapshot->controller, &snapshot->config, err);
	if (status == TPU_OK)
		status = tpu_nodes_load(&snapshot->nodes, err);
	if (status == TPU_OK)
		status = tpu_jobs_load(&snapshot->jobs, err);
	snapshot->now = time(NULL);
	if (status == TPU_OK)
		tpu_snapshot_derive(snapshot);
	return status;
}

void tpu_snapshot_underive(struct tpu_snapshot *snapshot)
{
	tpu_board_destroy(snapshot->board);
	free(snapshot->hosts);
	tpu_slurm_partitions_clear(&snapshot->partitions);
}

void tpu_snapshot_clear(struct tpu_snapshot *snapshot)
{
	tpu_snapshot_underive(snapshot);
	tpu_jobs_clear(&snapshot->jobs);
	tpu_nodes_clear(&snapshot->nodes);
	tpu_config_destroy(snapshot->config);
	tpu_controller_clear(&snapshot->controller);
	*snapshot = (struct tpu_snapshot){ 0 };
}
