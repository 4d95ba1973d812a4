#include "lib/fabric/compute/slice.h"

struct tpu_http_call tpu_get_slice(const struct tpu_compute *compute, const struct tpu_slice *slice)
{
	if (tpu_is_super_slice(slice))
		return tpu_get_multi_mig(compute, slice->pod, slice->owner);
	return tpu_get_cube(compute, slice->hosts[0] / TPU_CUBE_HOSTS);
}

enum tpu_status tpu_slice_view_parse(const struct tpu_slice *slice,
				     const struct tpu_http_call *call, struct tpu_slice_view *view,
				     const char **partition, struct tpu_error *err)
{
	struct tpu_cube_view cube;
	int index;

	*view = (struct tpu_slice_view){ .state = TPU_SLICE_ABSENT, .message = "" };
	*partition = "";
	if (call->error.code == TPU_NOT_FOUND) {
		/* A cube's instance group does not come and go as a multi-MIG does. */
		view->state = tpu_is_super_slice(slice) ? TPU_SLICE_ABSENT : TPU_SLICE_UNKNOWN;
		return TPU_OK;
	}
	if (!call->reply)
		return tpu_pass_error(&call->error, err);
	if (tpu_is_super_slice(slice)) {
		*view = tpu_multi_mig_parse(call->reply);
		return TPU_OK;
	}
	if (tpu_cube_view_parse(call->reply, &cube, err) != TPU_OK)
		return err->code;
	index = tpu_cube_view_find_owner(&cube, slice->owner);
	if (index >= 0) {
		*view = cube.partitions[index].slice;
		*partition = cube.partitions[index].id;
	} else if (!tpu_cube_view_is_whole(&cube)) {
		view->state = TPU_SLICE_UNKNOWN;
	}
	return TPU_OK;
}
