/* The rules for one Pod, Cube or Slice line. */
#include "lib/base/text.h"
#include "lib/model/inventory/build.h"

#define refuse(err, ...) tpu_fail((err), TPU_BAD_INPUT, __VA_ARGS__)

enum tpu_status tpu_origin_blame(struct tpu_origin origin, struct tpu_error *err)
{
	return tpu_error_prefix(err, "%s:%u", origin.file, origin.line);
}

static enum tpu_status check_pod(const struct tpu_entry *pod, struct tpu_error *err)
{
	if (!pod->generation)
		return refuse(err, "pod %s needs Generation=, such as %s", pod->name,
			      tpu_generation_at(0)->name);
	if (pod->generation->static_only && pod->fabric != TPU_FABRIC_STATIC)
		return refuse(err, "%s slices are fixed at creation, so pod %s needs Fabric=static",
			      pod->generation->name, pod->name);
	if (pod->chips_per_host == TPU_HOST_CHIPS)
		return TPU_OK;
	if (pod->chips_per_host != 1 && pod->chips_per_host != 8)
		return refuse(err, "ChipsPerHost is 1, 4 or 8, not %u", pod->chips_per_host);
	if (pod->fabric != TPU_FABRIC_STATIC)
		return refuse(err,
			      "hosts of %u chip%s cannot be joined, so pod %s needs Fabric=static",
			      pod->chips_per_host, tpu_plural(pod->chips_per_host), pod->name);
	return TPU_OK;
}

static bool can_twist(struct tpu_shape shape)
{
	const uint32_t *axis = shape.axis;

	return shape.n_axes == 3 && axis[0] % 4 == 0 && axis[2] == 2 * axis[0] &&
	       (axis[1] == axis[0] || axis[1] == axis[2]);
}

static enum tpu_status check_slice(const struct tpu_entry *slice, const struct tpu_entry *pod,
				   struct tpu_error *err)
{
	uint32_t n_chips = tpu_shape_chips(slice->shape);

	if (pod->fabric != TPU_FABRIC_STATIC)
		return refuse(err,
			      "pod %s has Fabric=%s, so it takes Cube lines; Slice lines need "
			      "Fabric=static",
			      pod->name, tpu_fabric_names[pod->fabric]);
	if (!slice->shape.n_axes)
		return refuse(err, "slice %s needs Topology=", slice->name);
	if (tpu_shape_check(pod->generation, slice->shape, err) != TPU_OK)
		return refuse(err, "slice %s: %s", slice->name, err->text);
	if (n_chips != pod->chips_per_host &&
	    (pod->chips_per_host != TPU_HOST_CHIPS || n_chips < TPU_HOST_CHIPS))
		return refuse(err, "slice %s has %u chip%s, so it needs a pod with ChipsPerHost=%u",
			      slice->name, n_chips, tpu_plural(n_chips),
			      n_chips == 1 ? 1 : TPU_HOST_CHIPS);
	if (slice->twisted && !can_twist(slice->shape))
		return refuse(err, "%s cannot be twisted; only shapes like 4x4x8 and 4x8x8 can",
			      tpu_shape_name(slice->shape).text);
	return TPU_OK;
}

enum tpu_status tpu_entry_check(const struct tpu_entry *entry, const struct tpu_entry *pod,
				struct tpu_error *err)
{
	if (entry->kind == TPU_ENTRY_POD)
		return check_pod(entry, err);
	if (!entry->nodes)
		return refuse(err, "%s needs Nodes=", entry->name);
	if (entry->kind == TPU_ENTRY_SLICE)
		return check_slice(entry, pod, err);
	if (pod->fabric == TPU_FABRIC_STATIC)
		return refuse(err,
			      "pod %s has Fabric=static, so it takes Slice lines, not Cube lines",
			      pod->name);
	return TPU_OK;
}
