/* Creating Slices. GKE accepts even one that overlaps another, and fails it later. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/fabric/gke/gke.h"
#include "lib/fabric/gke/slice.h"
#include "lib/fabric/gke/watch.h"

/* How the controller begins its account of an attach that failed in part. */
#define ATTACHED "currently attached partition ID(s) "
#define RETRY_MS 1000

struct forming {
	struct tpu_gke *gke;
	struct tpu_gke_watch watch;
	struct json_object *wanted; /* an array: the Slice for each slice */
	int64_t deadline_ms;
	struct tpu_evidence evidence; /* against the cubes that the controller singles out */
};

/* A slice takes one partition inside a cube, or a number of whole cubes. */
static size_t hosts_per_partition(const struct tpu_slice *slice)
{
	return MIN(slice->n_hosts, TPU_CUBE_HOSTS);
}

static const struct tpu_gke_partition *partition_at(const struct tpu_gke *gke,
						    const struct tpu_slice *slice, size_t index)
{
	unsigned depth = __builtin_ctzl(TPU_CUBE_HOSTS / hosts_per_partition(slice));

	return &gke->mirror.nodes[slice->hosts[index]].partitions[depth];
}

static enum tpu_status read_nodes(struct forming *forming, struct tpu_error *err)
{
	struct tpu_gke *gke = forming->gke;
	uint32_t n_all = gke->mirror.inventory->n_cubes, n_cubes = 0;
	uint16_t *masks = tpu_alloc(n_all, sizeof(*masks));
	uint32_t *cubes = tpu_alloc(n_all, sizeof(*cubes));
	enum tpu_status status;

	for (size_t i = 0; i < forming->watch.n_slices; i++)
		tpu_slice_mark_hosts(&forming->watch.slices[i], masks);
	for (uint32_t cube = 0; cube < n_all; cube++)
		if (masks[cube])
			cubes[n_cubes++] = cube;
	status = tpu_gke_mirror_refresh(&gke->mirror, &gke->api, cubes, n_cubes, false,
					forming->deadline_ms, err);
	free(masks);
	free(cubes);
	return status;
}

/* Every host must agree, or the inventory would give a job hosts that are not wired together. */
static enum tpu_status collect_ids(const struct tpu_gke *gke, const struct tpu_slice *slice,
				   struct json_object *ids, struct tpu_error *err)
{
	const struct tpu_host *hosts = gke->mirror.inventory->hosts;

	for (size_t i = 0; i < slice->n_hosts; i++) {
		size_t first = i - i % hosts_per_partition(slice);
		const char *id = partition_at(gke, slice, i)->id;

		if (!*id)
			return tpu_fail(err, TPU_NOT_FOUND,
					"there is no Node %s with a partition id",
					hosts[slice->hosts[i]].instance);
		if (strcmp(id, partition_at(gke, slice, first)->id) != 0)
			return tpu_fail(err, TPU_BAD_INPUT,
					"hosts %s and %s are not in one partition; "
					"`tpuslice discover` shows the right order",
					hosts[slice->hosts[first]].name,
					hosts[slice->hosts[i]].name);
		if (i == first)
			tpu_json_push(ids, json_object_new_string(id));
	}
	return TPU_OK;
}

static enum tpu_status draft_slices(struct forming *forming, struct tpu_error *err)
{
	for (size_t i = 0; i < forming->watch.n_slices; i++) {
		const struct tpu_slice *slice = &forming->watch.slices[i];
		struct json_object *ids = json_object_new_array();

		tpu_json_push(forming->wanted, tpu_gke_slice_create(slice, ids));
		if (collect_ids(forming->gke, slice, ids, err) != TPU_OK)
			return err->code;
	}
	return TPU_OK;
}

static bool none_is_deforming(const struct tpu_gke_watch *watch)
{
	for (size_t i = 0; i < watch->n_slices; i++)
		if (tpu_gke_slice_state(watch->seen[i]) == TPU_SLICE_DEFORMING)
			return false;
	return true;
}

static bool same_member(const struct json_object *a, const struct json_object *b, const char *key)
{
	return json_object_equal(json_object_object_get(tpu_gke_slice_spec(a), key),
				 json_object_object_get(tpu_gke_slice_spec(b), key));
}

/* A name that is taken is an earlier try's, or this one's if its reply was lost. */
static enum tpu_status create_absent(struct forming *forming, struct tpu_error *err)
{
	const struct tpu_gke_watch *watch = &forming->watch;
	const struct tpu_gke_api *api = &forming->gke->api;
	struct tpu_http_call *calls = tpu_alloc(watch->n_slices + 1, sizeof(*calls));
	struct tpu_error first = { 0 };

	for (size_t i = 0; i < watch->n_slices; i++) {
		struct json_object *wanted = json_object_array_get_idx(forming->wanted, i);
		const char *body = tpu_json_text(wanted);

		if (!watch->seen[i]) {
			calls[i].method = "POST";
			calls[i].body = tpu_strdup(body);
			calls[i].url = tpu_format("%s" TPU_GKE_SLICES, api->endpoint);
		} else if (!same_member(watch->seen[i], wanted, "topology") ||
			   !same_member(watch->seen[i], wanted, "partitionIds")) {
			tpu_error_set(&first, TPU_CONFLICT,
				      "Slice %s exists with another shape or other hosts",
				      watch->slices[i].owner);
		}
	}
	if (first.code == TPU_OK)
		tpu_http_run(api->http, calls, watch->n_slices, forming->deadline_ms, NULL);
	for (size_t i = 0; i < watch->n_slices; i++)
		if (calls[i].error.code != TPU_CONFLICT)
			tpu_keep_first_error(&first, &calls[i].error);
	tpu_http_calls_destroy(calls, watch->n_slices);
	return tpu_pass_error(&first, err);
}

static bool is_active(enum tpu_slice_state state)
{
	return state == TPU_SLICE_ACTIVE || state == TPU_SLICE_ACTIVE_DEGRADED;
}

static bool is_lost(enum tpu_slice_state state)
{
	return !is_active(state) && state != TPU_SLICE_FORMING && state != TPU_SLICE_UNKNOWN;
}

/* The first slice that is lost, else the last that is not active, else n_slices. */
static size_t worst_slice(const struct tpu_gke_watch *watch)
{
	size_t worst = watch->n_slices;

	for (size_t i = 0; i < watch->n_slices; i++) {
		enum tpu_slice_state state = tpu_gke_slice_state(watch->seen[i]);

		if (is_lost(state))
			return i;
		if (!is_active(state))
			worst = i;
	}
	return worst;
}

static bool is_decided(const struct tpu_gke_watch *watch)
{
	size_t worst = worst_slice(watch);

	return worst == watch->n_slices || is_lost(tpu_gke_slice_state(watch->seen[worst]));
}

static bool is_attached(const char *list, const char *id)
{
	size_t length = strlen(id);

	for (; *list && *list != ':'; list += strcspn(list, ",:")) {
		list += strspn(list, ", ");
		if (strncmp(list, id, length) == 0 && (list[length] == ',' || list[length] == ':'))
			return true;
	}
	return false;
}

/*
 * Whether the message shows most cubes attached; then the others are set in suspects, if that is
 * not NULL. In an outage the controller cannot list members, and names only failures.
 */
static bool singles_out(const struct tpu_gke *gke, const struct tpu_slice *slice,
			const char *message, uint16_t *suspects)
{
	const char *list = strstr(message, ATTACHED);
	size_t n_attached = 0;

	for (size_t i = 0; list && i < slice->n_hosts; i += TPU_CUBE_HOSTS) {
		if (is_attached(list + strlen(ATTACHED), partition_at(gke, slice, i)->id))
			n_attached += TPU_CUBE_HOSTS;
		else if (suspects)
			suspects[slice->hosts[i] / TPU_CUBE_HOSTS] = UINT16_MAX;
	}
	return 2 * n_attached >= slice->n_hosts && n_attached < slice->n_hosts;
}

/* The controller is still trying. TPU_NOT_NOW: so shall we, until the judge bears a suspicion out.
 */
static enum tpu_status weigh_refusal(struct forming *forming, const struct tpu_slice *slice,
				     const struct json_object *ready, uint16_t *suspects)
{
	const char *message = tpu_json_string(ready, "message", "");

	if (strcmp(tpu_json_string(ready, "reason", ""), "SliceCreationFailed") != 0)
		return TPU_HARDWARE;
	if (!singles_out(forming->gke, slice, message, NULL))
		return TPU_NOT_FOUND;
	if (tpu_judge(&forming->evidence, TPU_SAYS_DOUBT, false, tpu_now_ms()) != TPU_JUDGED_BROKEN)
		return TPU_NOT_NOW;
	singles_out(forming->gke, slice, message, suspects);
	return TPU_HARDWARE;
}

static enum tpu_status explain(struct forming *forming, enum tpu_status status, uint16_t *suspects,
			       struct tpu_error *err)
{
	const struct tpu_gke_watch *watch = &forming->watch;
	size_t worst = worst_slice(watch);
	const struct tpu_slice *slice = &watch->slices[worst];
	char message[TPU_ERROR_MAX];

	if (worst == watch->n_slices)
		return TPU_OK;
	tpu_gke_slice_describe(watch->seen[worst], message, sizeof(message));
	if (status == TPU_TIMEOUT)
		return tpu_fail(err, status, "Slice %s was not active in time (%s)", slice->owner,
				message);
	if (tpu_gke_slice_state(watch->seen[worst]) != TPU_SLICE_FAILED)
		return tpu_fail(err, TPU_IO, "Slice %s was deleted while it was forming",
				slice->owner);
	return tpu_fail(err,
			weigh_refusal(forming, slice, tpu_gke_ready_condition(watch->seen[worst]),
				      suspects),
			"Slice %s: %s", slice->owner, message);
}

static enum tpu_status form(struct forming *forming, uint16_t *suspects, struct tpu_error *err)
{
	struct tpu_gke_watch *watch = &forming->watch;
	const struct tpu_gke_api *api = &forming->gke->api;
	enum tpu_status status;

	if (read_nodes(forming, err) != TPU_OK || draft_slices(forming, err) != TPU_OK)
		return err->code;
	watch->is_over = none_is_deforming;
	if (tpu_gke_watch_wait(watch, api, forming->deadline_ms, err) != TPU_OK)
		return tpu_error_prefix(err, "looking for an earlier Slice");
	if (create_absent(forming, err) != TPU_OK)
		return err->code;
	watch->is_over = is_decided;
	for (;; tpu_sleep_ms(RETRY_MS)) {
		status = tpu_gke_watch_wait(watch, api, forming->deadline_ms, err);
		if (!watch->seen || status == TPU_UNAVAILABLE)
			return status;
		status = explain(forming, status, suspects, err);
		if (status != TPU_NOT_NOW || tpu_now_ms() >= forming->deadline_ms)
			return status;
	}
}

enum tpu_status tpu_gke_form(void *self, const struct tpu_slice *slices, size_t n_slices,
			     int64_t deadline_ms, uint16_t *suspects, struct tpu_error *err)
{
	struct forming forming = { .gke = self,
				   .watch = { .slices = slices, .n_slices = n_slices },
				   .wanted = json_object_new_array(),
				   .deadline_ms = deadline_ms };
	enum tpu_status status = form(&forming, suspects, err);

	tpu_gke_watch_clear(&forming.watch);
	json_object_put(forming.wanted);
	return status;
}
