/* The reservation: its blocks are the pods, and their sub-blocks the cubes. */
#include <string.h>

#include "tools/sandbox/emulator/compute/api.h"
#include "tools/sandbox/emulator/compute/listing.h"
#include "tools/sandbox/emulator/model/health.h"

#define RESERVATION "reservations/" RESERVATION_NAME
#define BLOCKS RESERVATION "/reservationBlocks"

struct census {
	int n_instances;
	int n_broken;
	int n_broken_links;
	int n_awaiting_maintenance;
	double maintenance_time; /* the earliest; 0 for none */
};

static struct census count_hosts(const struct cube *cube)
{
	struct census census = { 0 };

	for (const struct host *host = cube->hosts; host < cube->hosts + HOSTS_PER_CUBE; host++) {
		const struct condition *condition = host->condition;
		double start = host_maintenance_time(host);

		census.n_instances += host_has_instance(host);
		census.n_broken += condition->breaks_slices && !condition->between_hosts;
		census.n_broken_links += condition->between_hosts;
		census.n_awaiting_maintenance += condition->maintenance_reason || start > 0;
		if (start > 0 && (census.maintenance_time == 0 || start < census.maintenance_time))
			census.maintenance_time = start;
	}
	return census;
}

static json_object *render_place(const struct pod *pod, const struct cube *cube)
{
	char cluster[OPAQUE_ID_SIZE], block[OPAQUE_ID_SIZE], subblock[OPAQUE_ID_SIZE];

	return OBJECT(
		{ "cluster", text(opaque_id(cluster, "cluster", pod->world->zone)) },
		{ "block", text(opaque_id(block, "block", pod->name)) },
		{ "subBlock", cube ? text(opaque_id(subblock, "subblock", cube->name)) : NULL });
}

/* Here DEGRADED means that a host is broken, which makes the cube's partition UNHEALTHY. */
static json_object *render_sub_block(const struct world *world, const void *item)
{
	const struct cube *cube = item;
	struct census census = count_hosts(cube);
	bool degraded = census.n_broken || census.n_broken_links || cube->degraded;
	json_object *health =
		OBJECT({ "healthStatus", text(degraded ? "DEGRADED" : "HEALTHY") },
		       { "healthyHostCount", nonzero(HOSTS_PER_CUBE - census.n_broken) },
		       { "degradedHostCount", nonzero(census.n_broken) },
		       { "degradedInfraCount", nonzero(cube->degraded + census.n_broken_links) });
	json_object *maintenance =
		OBJECT({ "maintenancePendingCount", nonzero(census.n_awaiting_maintenance) },
		       { "upcomingGroupMaintenance",
			 census.maintenance_time > 0 ? render_window(NULL, census.maintenance_time)
						     : NULL });
	json_object *fields =
		OBJECT({ "status", text("READY") }, { "count", nonzero(HOSTS_PER_CUBE) },
		       { "inUseHostCount", nonzero(census.n_instances) },
		       { "physicalTopology", render_place(cube->pod, cube) },
		       { "healthInfo", health }, { "reservationSubBlockMaintenance", maintenance });

	return resource(fields, "reservationSubBlock", cube->name,
			link_to(world, ZONAL, BLOCKS "/%s/reservationSubBlocks/%s", cube->pod->name,
				cube->name));
}

static json_object *render_block(const struct world *world, const void *item)
{
	const struct pod *pod = item;
	int n_cubes = (int)pod->n_cubes;
	json_object *fields =
		OBJECT({ "status", text("READY") }, { "count", nonzero(n_cubes * HOSTS_PER_CUBE) },
		       { "reservationSubBlockCount", nonzero(n_cubes) },
		       { "physicalTopology", render_place(pod, NULL) });

	return resource(fields, "reservationBlock", pod->name,
			link_to(world, ZONAL, BLOCKS "/%s", pod->name));
}

static json_object *render_reservation(const struct world *world, const void *name)
{
	return resource(OBJECT({ "status", text("READY") }, { "zone", scope_link(world, ZONAL) }),
			"reservation", name, link_to(world, ZONAL, RESERVATION));
}

static const struct pod *named_pod(struct call *call)
{
	for (size_t i = 0; i < call->world->n_pods; i++)
		if (strcmp(call->world->pods[i].name, call->names[0]) == 0)
			return &call->world->pods[i];
	refuse_unknown(&call->refusal, BLOCKS, call->names[0]);
	return NULL;
}

static json_object *list_reservations(struct call *call)
{
	struct listing listing = { .kind = "compute#reservationList",
				   .render = render_reservation };

	listing_add(&listing, RESERVATION_NAME, RESERVATION_NAME);
	return listing_page(&listing, call);
}

static json_object *list_blocks(struct call *call)
{
	struct listing listing = { .kind = "compute#reservationBlock", .render = render_block };

	for (size_t i = 0; i < call->world->n_pods; i++)
		listing_add(&listing, call->world->pods[i].name, &call->world->pods[i]);
	return listing_page(&listing, call);
}

static json_object *get_block(struct call *call)
{
	const struct pod *pod = named_pod(call);

	return pod ? OBJECT({ "resource", render_block(call->world, pod) }) : NULL;
}

static json_object *list_sub_blocks(struct call *call)
{
	struct listing listing = { .kind = "compute#reservationSubBlock",
				   .render = render_sub_block };
	const struct pod *pod = named_pod(call);

	if (!pod)
		return NULL;
	for (size_t i = 0; i < pod->n_cubes; i++)
		listing_add(&listing, pod->cubes[i].name, &pod->cubes[i]);
	return listing_page(&listing, call);
}

static json_object *get_sub_block(struct call *call)
{
	const struct cube *cube = lookup(call->world->cubes, call->names[1]);

	if (cube && strcmp(cube->pod->name, call->names[0]) == 0)
		return OBJECT({ "resource", render_sub_block(call->world, cube) });
	refuse_unknown(&call->refusal, "reservationSubBlocks", call->names[1]);
	return NULL;
}

const struct route reservation_routes[] = {
	{ "GET", "reservations", list_reservations },
	{ "GET", BLOCKS, list_blocks },
	{ "GET", BLOCKS "/*", get_block },
	{ "GET", BLOCKS "/*/reservationSubBlocks", list_sub_blocks },
	{ "GET", BLOCKS "/*/reservationSubBlocks/*", get_sub_block },
	{ 0 },
};
