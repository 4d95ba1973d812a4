#include "lib/reconcile/granted.h"

#include <stdlib.h>
#include <string.h>

#include "lib/model/inventory/hostlist.h"
#include "lib/policy/placement/board.h"

static void add_host(struct tpu_granted *granted, uint32_t host)
{
	uint32_t cube = host / TPU_CUBE_HOSTS;

	granted->hosts[granted->n_hosts++] = host;
	for (size_t i = granted->n_cubes; i > 0; i--)
		if (granted->cubes[i - 1] == cube)
			return;
	granted->cubes[granted->n_cubes++] = cube;
}

static enum tpu_status add_slice(const struct tpu_inventory *inventory, struct tpu_shape shape,
				 const struct tpu_granted_slice *stored,
				 struct tpu_granted *granted, struct tpu_error *err)
{
	struct tpu_slice *slice = &granted->slices[granted->n_slices++];
	struct tpu_names names = { 0 };
	enum tpu_status status =
		tpu_hostlist_expand(stored->hosts, tpu_shape_chips(shape), &names, err);

	*slice = (struct tpu_slice){
		.shape = shape,
		.hosts = granted->hosts + granted->n_hosts,
		.n_hosts = names.count,
	};
	tpu_copy(slice->owner, sizeof(slice->owner), stored->name.text);
	for (size_t i = 0; status == TPU_OK && i < names.count; i++) {
		uint32_t host = tpu_inventory_host(inventory, names.items[i]);

		if (host == TPU_NO_HOST)
			status = tpu_fail(err, TPU_BAD_INPUT, "%s is no longer in " TPU_CONFIG_NAME,
					  names.items[i]);
		else
			add_host(granted, host);
	}
	tpu_names_clear(&names);
	if (status == TPU_OK)
		status = tpu_inventory_check_slice(inventory, shape, slice->hosts, slice->n_hosts,
						   err);
	if (status == TPU_OK)
		slice->pod = tpu_inventory_pod_of(inventory, slice->hosts[0]);
	return status;
}

enum tpu_status tpu_granted_resolve(const struct tpu_inventory *inventory,
				    const struct tpu_grant *grant, struct tpu_granted *granted,
				    struct tpu_error *err)
{
	size_t max_hosts = (size_t)grant->n_slices * tpu_shape_chips(grant->shape);
	enum tpu_status status = TPU_OK;

	*granted = (struct tpu_granted){ 0 };
	if (!max_hosts)
		return tpu_fail(err, TPU_BAD_INPUT, "the job was granted no slice");
	granted->slices = tpu_alloc(grant->n_slices, sizeof(*granted->slices));
	granted->hosts = tpu_alloc(max_hosts, sizeof(*granted->hosts));
	granted->cubes = tpu_alloc(max_hosts, sizeof(*granted->cubes));
	for (uint32_t i = 0; status == TPU_OK && i < grant->n_slices; i++)
		status = add_slice(inventory, grant->shape, &grant->slices[i], granted, err);
	return status;
}

void tpu_granted_clear(struct tpu_granted *granted)
{
	free(granted->slices);
	free(granted->hosts);
	free(granted->cubes);
	*granted = (struct tpu_granted){ 0 };
}

uint16_t *tpu_granted_masks(const struct tpu_inventory *inventory,
			    const struct tpu_granted *granted)
{
	uint16_t *hosts = tpu_alloc(inventory->n_cubes, sizeof(*hosts));

	for (size_t i = 0; i < granted->n_hosts; i++)
		tpu_hosts_add(hosts, granted->hosts[i]);
	return hosts;
}

enum tpu_status tpu_granted_check_allocation(const struct tpu_inventory *inventory,
					     const struct tpu_granted *granted,
					     const char *allocated, struct tpu_error *err)
{
	uint16_t *hosts = tpu_granted_masks(inventory, granted);
	struct tpu_names names = { 0 };
	size_t n_granted = 0;
	bool same;

	same = tpu_hostlist_expand(allocated, granted->n_hosts, &names, err) == TPU_OK;
	for (size_t i = 0; same && i < names.count; i++) {
		uint32_t host = tpu_inventory_host(inventory, names.items[i]);

		n_granted += host != TPU_NO_HOST && tpu_hosts_contain(hosts, host);
	}
	tpu_names_clear(&names);
	free(hosts);
	if (n_granted != granted->n_hosts)
		return tpu_fail(err, TPU_BAD_INPUT, "the job's hosts, %.200s, are not its slices'",
				allocated);
	return TPU_OK;
}
