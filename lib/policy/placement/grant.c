#include "lib/policy/placement/grant.h"

#include <stdlib.h>
#include <string.h>

#include "lib/model/inventory/hostlist.h"

#define MAX_LISTED_HOSTS (1U << 20)

/* A job that regrows is restarted too, but because its owner asked for that. */
static bool has_lost_hardware(const struct tpu_job_record *record)
{
	const struct tpu_attempt *attempt = tpu_history_back(&record->history, 0);

	return tpu_recovery_is_restarting(&record->recovery) &&
	       !(attempt && tpu_cause_is(attempt->cause, TPU_OWN_WISH));
}

struct tpu_query tpu_query_of_record(const struct tpu_job_record *record,
				     enum tpu_health_choice default_health)
{
	enum tpu_health_choice health =
		record->request.health ? record->request.health : default_health;

	return (struct tpu_query){
		.generation = record->request.generation,
		.chips_per_host = record->chips_per_host,
		.shape = record->target.shape,
		.min_slices = record->target.min_slices,
		.max_slices = record->target.max_slices,
		.healthy_only = health == TPU_HEALTH_HEALTHY,
		.may_use_spares = has_lost_hardware(record),
	};
}

/* names has room for n_hosts. */
static void name_slice(const struct tpu_inventory *inventory, const uint32_t *hosts,
		       uint32_t n_hosts, const char **names, struct tpu_granted_slice *slice)
{
	const struct tpu_fixed_slice *fixed = tpu_inventory_fixed_slice(inventory, hosts[0]);
	const struct tpu_cube *first_cube = &inventory->cubes[hosts[0] / TPU_CUBE_HOSTS];
	size_t n_cubes = 0;

	for (uint32_t i = 0; i < n_hosts; i++)
		names[i] = inventory->hosts[hosts[i]].name;
	slice->hosts = tpu_hostlist_compress(names, n_hosts);
	for (uint32_t i = 0; i < n_hosts; i += TPU_CUBE_HOSTS)
		names[n_cubes++] = inventory->cubes[hosts[i] / TPU_CUBE_HOSTS].name;
	slice->cubes = fixed ? tpu_strdup(fixed->name) : tpu_hostlist_compress(names, n_cubes);
	slice->pod = tpu_strdup(inventory->pods[first_cube->pod].name);
	slice->twisted = fixed && fixed->twisted;
}

void tpu_grant_of_placement(const struct tpu_inventory *inventory,
			    const struct tpu_placement *placement, struct tpu_shape shape,
			    const char *cluster, struct tpu_owner owner, struct tpu_grant *grant)
{
	const char **names = tpu_alloc(placement->hosts_per_slice, sizeof(*names));

	tpu_grant_clear(grant);
	grant->restart_count = owner.restart_count;
	grant->shape = shape;
	grant->slices = tpu_alloc(placement->n_slices, sizeof(*grant->slices));
	for (uint32_t i = 0; i < placement->n_slices; i++) {
		owner.slice_index = grant->n_slices++;
		grant->slices[i].name = tpu_owner_format(cluster, owner);
		name_slice(inventory, &placement->hosts[(size_t)i * placement->hosts_per_slice],
			   placement->hosts_per_slice, names, &grant->slices[i]);
	}
	free(names);
}

enum tpu_status tpu_hosts_add_list(const struct tpu_inventory *inventory, const char *hostlist,
				   uint16_t *masks, struct tpu_error *err)
{
	struct tpu_names names = { 0 };
	enum tpu_status status = tpu_hostlist_expand(hostlist, MAX_LISTED_HOSTS, &names, err);

	for (size_t i = 0; i < names.count; i++) {
		uint32_t host = tpu_inventory_host(inventory, names.items[i]);

		if (host != TPU_NO_HOST)
			tpu_hosts_add(masks, host);
	}
	tpu_names_clear(&names);
	return status;
}
