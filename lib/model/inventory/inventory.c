#include "lib/model/inventory/inventory.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"

#define refuse(err, ...) tpu_fail((err), TPU_BAD_INPUT, __VA_ARGS__)

#define AS_NAME(identifier, name) #name,

const char *const tpu_fabric_names[TPU_FABRIC_KINDS] = { TPU_FABRIC_TABLE(AS_NAME) };

struct host_query {
	const struct tpu_host *hosts;
	const char *name;
};

static int compare_host_name(const void *key, const void *id)
{
	const struct host_query *query = key;

	return strcmp(query->name, query->hosts[*(const uint32_t *)id].name);
}

uint32_t tpu_inventory_host(const struct tpu_inventory *inventory, const char *name)
{
	const struct host_query query = { inventory->hosts, name };
	const uint32_t *id = bsearch(&query, inventory->hosts_by_name, inventory->n_named_hosts,
				     sizeof(*id), compare_host_name);

	return id ? *id : TPU_NO_HOST;
}

const struct tpu_cube *tpu_inventory_cube(const struct tpu_inventory *inventory, const char *name)
{
	for (uint32_t i = 0; i < inventory->n_cubes; i++)
		if (strcmp(inventory->cubes[i].name, name) == 0)
			return &inventory->cubes[i];
	return NULL;
}

const struct tpu_pod *tpu_inventory_pod(const struct tpu_inventory *inventory, const char *name)
{
	for (uint32_t i = 0; i < inventory->n_pods; i++)
		if (strcmp(inventory->pods[i].name, name) == 0)
			return &inventory->pods[i];
	return NULL;
}

const struct tpu_pod *tpu_inventory_pod_of(const struct tpu_inventory *inventory, uint32_t host)
{
	return &inventory->pods[inventory->cubes[host / TPU_CUBE_HOSTS].pod];
}

static int compare_host_range(const void *key, const void *element)
{
	const struct tpu_fixed_slice *slice = element;
	uint32_t host = *(const uint32_t *)key;

	return host < slice->first_host ? -1 : host - slice->first_host >= slice->n_hosts;
}

const struct tpu_fixed_slice *tpu_inventory_fixed_slice(const struct tpu_inventory *inventory,
							uint32_t host)
{
	return bsearch(&host, inventory->fixed, inventory->n_fixed, sizeof(*inventory->fixed),
		       compare_host_range);
}

static bool is_run(const uint32_t *hosts, size_t n_hosts, uint32_t first)
{
	for (size_t i = 0; i < n_hosts; i++)
		if (hosts[i] != first + i)
			return false;
	return true;
}

static enum tpu_status check_one_pod(const struct tpu_inventory *inventory, const uint32_t *hosts,
				     size_t n_hosts, struct tpu_error *err)
{
	if (!n_hosts)
		return refuse(err, "a slice needs at least one host");
	for (size_t i = 0; i < n_hosts; i++) {
		if (hosts[i] / TPU_CUBE_HOSTS >= inventory->n_cubes ||
		    !inventory->hosts[hosts[i]].name)
			return refuse(err, "host %zu of the slice is not in tpuslice.conf", i + 1);
		if (tpu_inventory_pod_of(inventory, hosts[i]) !=
		    tpu_inventory_pod_of(inventory, hosts[0]))
			return refuse(err, "%s and %s are in different pods",
				      inventory->hosts[hosts[0]].name,
				      inventory->hosts[hosts[i]].name);
	}
	return TPU_OK;
}

static enum tpu_status check_whole_cubes(const struct tpu_inventory *inventory,
					 const uint32_t *hosts, size_t n_hosts,
					 struct tpu_error *err)
{
	for (size_t i = 0; i < n_hosts; i += TPU_CUBE_HOSTS) {
		uint32_t cube = hosts[i] / TPU_CUBE_HOSTS;

		if (!is_run(hosts + i, TPU_CUBE_HOSTS, cube * TPU_CUBE_HOSTS))
			return refuse(err, "the slice does not have all of cube %s, in tree order",
				      inventory->cubes[cube].name);
		for (size_t earlier = 0; earlier < i; earlier += TPU_CUBE_HOSTS)
			if (hosts[earlier] == hosts[i])
				return refuse(err, "the slice has cube %s twice",
					      inventory->cubes[cube].name);
	}
	return TPU_OK;
}

enum tpu_status tpu_inventory_check_slice(const struct tpu_inventory *inventory,
					  struct tpu_shape shape, const uint32_t *hosts,
					  size_t n_hosts, struct tpu_error *err)
{
	const struct tpu_fixed_slice *fixed;
	const struct tpu_pod *pod;
	uint32_t n_needed;

	if (check_one_pod(inventory, hosts, n_hosts, err) != TPU_OK)
		return TPU_BAD_INPUT;
	pod = tpu_inventory_pod_of(inventory, hosts[0]);
	if (tpu_shape_check(pod->generation, shape, err) != TPU_OK)
		return TPU_BAD_INPUT;
	n_needed = tpu_shape_hosts(shape, pod->chips_per_host);
	if (n_hosts != n_needed)
		return refuse(err, "a %s has %u host%s, not %zu", tpu_shape_name(shape).text,
			      n_needed, tpu_plural(n_needed), n_hosts);
	fixed = tpu_inventory_fixed_slice(inventory, hosts[0]);
	if (fixed) {
		if (tpu_shape_equal(fixed->shape, shape) &&
		    is_run(hosts, n_hosts, fixed->first_host))
			return TPU_OK;
		return refuse(err, "%s can be used only with the rest of %s, a fixed %s",
			      inventory->hosts[hosts[0]].name, fixed->name,
			      tpu_shape_name(fixed->shape).text);
	}
	if (n_hosts / TPU_CUBE_HOSTS > pod->max_cubes)
		return refuse(err, "a slice in pod %s has at most %u cube%s", pod->name,
			      pod->max_cubes, tpu_plural(pod->max_cubes));
	if (n_hosts >= TPU_CUBE_HOSTS && pod->generation->n_axes == 3)
		return check_whole_cubes(inventory, hosts, n_hosts, err);
	if ((hosts[0] - pod->first_cube * TPU_CUBE_HOSTS) % n_needed ||
	    !is_run(hosts, n_hosts, hosts[0]))
		return refuse(err, "the %zu hosts from %s are not an aligned run in tree order",
			      n_hosts, inventory->hosts[hosts[0]].name);
	return TPU_OK;
}

void tpu_inventory_clear(struct tpu_inventory *inventory)
{
	for (uint32_t i = 0; i < inventory->n_pods; i++) {
		free(inventory->pods[i].name);
		free(inventory->pods[i].project);
		free(inventory->pods[i].zone);
	}
	for (uint32_t i = 0; i < inventory->n_cubes; i++) {
		free(inventory->cubes[i].name);
		free(inventory->cubes[i].instance_group);
	}
	for (uint32_t i = 0; i < inventory->n_cubes * TPU_CUBE_HOSTS; i++) {
		if (inventory->hosts[i].instance != inventory->hosts[i].name)
			free(inventory->hosts[i].instance);
		free(inventory->hosts[i].name);
	}
	for (uint32_t i = 0; i < inventory->n_fixed; i++)
		free(inventory->fixed[i].name);
	free(inventory->pods);
	free(inventory->cubes);
	free(inventory->fixed);
	free(inventory->hosts);
	free(inventory->hosts_by_name);
	*inventory = (struct tpu_inventory){ 0 };
}
