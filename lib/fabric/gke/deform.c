/* Deleting Slices. The controller's finalizer keeps each one until its hosts are free. */
#include <stdlib.h>

#include "lib/base/text.h"
#include "lib/fabric/gke/gke.h"
#include "lib/fabric/gke/slice.h"
#include "lib/fabric/gke/watch.h"

static size_t first_left(const struct tpu_gke_watch *watch)
{
	size_t i = 0;

	while (i < watch->n_slices && !watch->seen[i])
		i++;
	return i;
}

static bool all_are_gone(const struct tpu_gke_watch *watch)
{
	return first_left(watch) == watch->n_slices;
}

static enum tpu_status delete_all(const struct tpu_gke *gke, const struct tpu_slice *slices,
				  size_t n_slices, int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_http_call *calls = tpu_alloc(n_slices + 1, sizeof(*calls));
	struct tpu_error first = { 0 };

	for (size_t i = 0; i < n_slices; i++)
		calls[i] = (struct tpu_http_call){ .method = "DELETE",
						   .url = tpu_format("%s" TPU_GKE_SLICES "/%s",
								     gke->api.endpoint,
								     slices[i].owner) };
	tpu_http_run(gke->api.http, calls, n_slices, deadline_ms, NULL);
	for (size_t i = 0; i < n_slices; i++)
		if (calls[i].error.code != TPU_NOT_FOUND)
			tpu_keep_first_error(&first, &calls[i].error);
	tpu_http_calls_destroy(calls, n_slices);
	return tpu_pass_error(&first, err);
}

enum tpu_status tpu_gke_deform(void *self, const struct tpu_slice *slices, size_t n_slices,
			       int64_t deadline_ms, struct tpu_error *err)
{
	const struct tpu_gke *gke = self;
	struct tpu_gke_watch watch = { slices, n_slices, all_are_gone, NULL };
	enum tpu_status status = delete_all(gke, slices, n_slices, deadline_ms, err);
	char state[256];

	if (status == TPU_OK)
		status = tpu_gke_watch_wait(&watch, &gke->api, deadline_ms, err);
	if (status == TPU_TIMEOUT && watch.seen) {
		size_t left = first_left(&watch);

		tpu_gke_slice_describe(watch.seen[left], state, sizeof(state));
		tpu_error_set(err, status, "Slice %s was not deleted in time (%s)",
			      slices[left].owner, state);
	}
	tpu_gke_watch_clear(&watch);
	return status;
}
