#include "lib/fabric/compute/preflight.h"

#include <stdlib.h>
#include <string.h>

#include "lib/fabric/compute/resources.h"

struct preflight {
	const struct tpu_compute *compute;
	struct tpu_mutations *joins;
	uint16_t *suspects;
	struct tpu_error *err;
};

/* A super-slice needs a read per cube; a sub-slice its cube and then each VM. */
static size_t count_reads(const struct tpu_slice *slice)
{
	return tpu_is_super_slice(slice) ? slice->n_hosts / TPU_CUBE_HOSTS : 1 + slice->n_hosts;
}

static struct tpu_http_call make_read(const struct tpu_compute *compute,
				      const struct tpu_slice *slice, size_t index)
{
	if (index && !tpu_is_super_slice(slice))
		return tpu_get_instance(compute, slice->hosts[index - 1]);
	return tpu_get_cube(compute, slice->hosts[index * TPU_CUBE_HOSTS] / TPU_CUBE_HOSTS);
}

static enum tpu_status read_cube(const struct tpu_http_call *read, struct tpu_cube_view *view,
				 struct tpu_error *err)
{
	enum tpu_status status;

	if (read->error.code == TPU_NOT_FOUND)
		return tpu_fail(err, TPU_UNAVAILABLE,
				"%s; compare the inventory by \"tpuslice discover --drift\"",
				read->error.text);
	if ((status = tpu_pass_error(&read->error, err)) != TPU_OK ||
	    (status = tpu_cube_view_parse(read->reply, view, err)) != TPU_OK)
		return status;
	return view->n_partitions
		       ? TPU_OK
		       : tpu_fail(err, TPU_UNAVAILABLE, "the fabric lists no partition of a cube");
}

/* The first live sub-slice that shares hosts with the partition; with any, if that is -1. */
static const struct tpu_partition *find_overlap(const struct tpu_cube_view *view, int partition)
{
	for (int i = 0; i < view->n_partitions; i++)
		if (view->partitions[i].slice.state != TPU_SLICE_ABSENT &&
		    (partition < 0 || tpu_cube_view_contains(view, i, partition) ||
		     tpu_cube_view_contains(view, partition, i)))
			return &view->partitions[i];
	return NULL;
}

/* Refuses hosts that are held or broken. partition is -1 for the whole cube. */
static enum tpu_status check_usable(const struct preflight *preflight,
				    const struct tpu_slice *hosts, const struct tpu_cube_view *view,
				    int partition)
{
	const char *cube =
		preflight->compute->inventory->cubes[hosts->hosts[0] / TPU_CUBE_HOSTS].name;
	const struct tpu_partition *other = find_overlap(view, partition);
	enum tpu_status status = TPU_OK;

	if (*view->multi_mig || other)
		status = tpu_fail(preflight->err, TPU_CONFLICT, "cube %s is in use by \"%s\"", cube,
				  *view->multi_mig ? view->multi_mig : other->owner);
	else if (partition < 0 ? view->unhealthy : view->partitions[partition].unhealthy)
		status = tpu_fail(preflight->err, TPU_HARDWARE, "the fabric finds %s %s unhealthy",
				  partition < 0 ? "cube" : "that part of cube", cube);
	else if (partition < 0 && view->n_partitions < TPU_CUBE_PARTITIONS)
		status = tpu_fail(preflight->err, TPU_NOT_FOUND,
				  "the fabric lists only part of cube %s", cube);
	if (status == TPU_CONFLICT)
		tpu_slice_mark_hosts(hosts, preflight->suspects);
	return status;
}

static enum tpu_status plan_super_slice(const struct preflight *preflight,
					const struct tpu_slice *slice,
					const struct tpu_http_call *reads)
{
	for (size_t i = 0; i < count_reads(slice); i++) {
		struct tpu_slice part = { .hosts = &slice->hosts[i * TPU_CUBE_HOSTS],
					  .n_hosts = TPU_CUBE_HOSTS };
		uint32_t cube = part.hosts[0] / TPU_CUBE_HOSTS;
		const char *group = preflight->compute->inventory->cubes[cube].instance_group;
		struct tpu_mutation *attach;
		struct tpu_cube_view view;
		enum tpu_status status = read_cube(&reads[i], &view, preflight->err);

		if (status == TPU_OK && strcmp(view.multi_mig, slice->owner) == 0)
			continue;
		if (status != TPU_OK || (status = check_usable(preflight, &part, &view, -1)))
			return status;
		attach = tpu_mutations_add(preflight->joins, slice,
					   tpu_membership_call(preflight->compute, slice->pod,
							       group, slice->owner, NULL));
		attach->cube = cube;
	}
	return TPU_OK;
}

/* A wrong inventory would form a slice under other hosts than the job's, where it would hang. */
static enum tpu_status find_partition(const struct preflight *preflight,
				      const struct tpu_slice *slice,
				      const struct tpu_cube_view *view,
				      const struct tpu_http_call *instances, int *partition)
{
	const struct tpu_host *hosts = preflight->compute->inventory->hosts;

	for (size_t i = 0; i < slice->n_hosts; i++) {
		const struct tpu_host *host = &hosts[slice->hosts[i]];
		const char *id = tpu_instance_partition(instances[i].reply, slice->shape);
		int found = tpu_cube_view_find(view, id);

		if (!instances[i].reply && instances[i].error.code != TPU_NOT_FOUND)
			return tpu_pass_error(&instances[i].error, preflight->err);
		if (!*id || (found < 0 && view->n_partitions < TPU_CUBE_PARTITIONS))
			return tpu_fail(
				preflight->err, TPU_NOT_FOUND, "the VM %s %s", host->instance,
				instances[i].reply ? "is in no partition that the fabric lists"
						   : "does not exist");
		if (found < 0 || (i && found != *partition))
			return tpu_fail(preflight->err, TPU_BAD_INPUT,
					"host %s is not where the inventory puts it; compare by "
					"\"tpuslice discover --drift\"",
					host->name);
		*partition = found;
	}
	return TPU_OK;
}

static enum tpu_status plan_sub_slice(const struct preflight *preflight,
				      const struct tpu_slice *slice,
				      const struct tpu_http_call *reads)
{
	struct tpu_cube_view view;
	enum tpu_status status = read_cube(&reads[0], &view, preflight->err);
	int partition = -1, ours;

	if (status != TPU_OK ||
	    (status = find_partition(preflight, slice, &view, &reads[1], &partition)) != TPU_OK)
		return status;
	ours = tpu_cube_view_find_owner(&view, slice->owner);
	if (ours == partition)
		return TPU_OK;
	if (ours >= 0)
		return tpu_fail(preflight->err, TPU_NOT_NOW, "%s is formed on other hosts",
				slice->owner);
	status = check_usable(preflight, slice, &view, partition);
	if (status == TPU_OK)
		tpu_mutations_add(preflight->joins, slice,
				  tpu_configure_call(preflight->compute, slice,
						     view.partitions[partition].id, "ACTIVATE"));
	return status;
}

enum tpu_status tpu_compute_preflight(struct tpu_compute *compute, const struct tpu_slice *slices,
				      size_t n_slices, int64_t deadline_ms,
				      struct tpu_mutations *joins, uint16_t *suspects,
				      struct tpu_error *err)
{
	const struct preflight preflight = { compute, joins, suspects, err };
	enum tpu_status status = TPU_OK;
	struct tpu_http_call *reads;
	size_t n_reads = 0;

	for (size_t i = 0; i < n_slices; i++)
		n_reads += count_reads(&slices[i]);
	reads = tpu_alloc(n_reads + 1, sizeof(*reads));
	for (size_t i = 0, at = 0; i < n_slices; i++)
		for (size_t k = 0; k < count_reads(&slices[i]); k++)
			reads[at++] = make_read(compute, &slices[i], k);
	tpu_http_run(compute->http, reads, n_reads, deadline_ms, NULL);
	for (size_t i = 0, at = 0; i < n_slices && status == TPU_OK;
	     at += count_reads(&slices[i++]))
		status = tpu_is_super_slice(&slices[i])
				 ? plan_super_slice(&preflight, &slices[i], &reads[at])
				 : plan_sub_slice(&preflight, &slices[i], &reads[at]);
	tpu_http_calls_destroy(reads, n_reads);
	return status;
}
