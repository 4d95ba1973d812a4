#include "lib/fabric/gke/watch.h"

#include <stdlib.h>
#include <string.h>

#include "lib/fabric/poll.h"

#define WATCH_SECONDS 30

static bool note_slice(struct json_object *object, bool deleted, void *context)
{
	struct tpu_gke_watch *watch = context;

	for (size_t i = 0; i < watch->n_slices; i++) {
		if (strcmp(watch->slices[i].owner, tpu_gke_metadata(object, "name")) != 0)
			continue;
		json_object_put(watch->seen[i]);
		watch->seen[i] = deleted ? NULL : json_object_get(object);
	}
	return true;
}

static bool note_change(struct json_object *object, bool deleted, void *context)
{
	const struct tpu_gke_watch *watch = context;

	return note_slice(object, deleted, context) && !watch->is_over(watch);
}

/* Leaves what was seen alone unless the whole list comes. */
static enum tpu_status look(struct tpu_gke_watch *watch, const struct tpu_gke_api *api,
			    struct tpu_gke_query *query, int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_gke_watch fresh = *watch;
	enum tpu_status status;

	fresh.seen = tpu_alloc(watch->n_slices + 1, sizeof(*fresh.seen));
	query->visit = note_slice;
	query->context = &fresh;
	status = tpu_gke_list(api, query, deadline_ms, err);
	query->visit = note_change;
	query->context = watch;
	tpu_gke_watch_clear(status == TPU_OK ? watch : &fresh);
	if (status == TPU_OK)
		watch->seen = fresh.seen;
	return status;
}

enum tpu_status tpu_gke_watch_wait(struct tpu_gke_watch *watch, const struct tpu_gke_api *api,
				   int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_gke_selector by_name = tpu_gke_select_name(watch->slices->owner);
	struct tpu_gke_query query = { .collection = TPU_GKE_SLICES };
	struct tpu_poll poll = tpu_poll_start(deadline_ms);
	enum tpu_status status;

	/* A field selector cannot say "or". */
	if (watch->n_slices == 1)
		query.field_selector = by_name.text;
	tpu_gke_watch_clear(watch);
	status = look(watch, api, &query, deadline_ms, err);
	if (status != TPU_OK)
		return status;
	/* It has answered once, so an outage from here on is waited out. */
	while (!watch->is_over(watch)) {
		if (status == TPU_OK)
			status = tpu_gke_watch(api, &query, WATCH_SECONDS, deadline_ms, err);
		if (watch->is_over(watch))
			break;
		if (!tpu_poll_pause(&poll))
			return tpu_fail(err, TPU_TIMEOUT, "no time is left");
		if (status != TPU_OK)
			status = look(watch, api, &query, deadline_ms, err);
	}
	return TPU_OK;
}

void tpu_gke_watch_clear(struct tpu_gke_watch *watch)
{
	for (size_t i = 0; watch->seen && i < watch->n_slices; i++)
		json_object_put(watch->seen[i]);
	free(watch->seen);
	watch->seen = NULL;
}
