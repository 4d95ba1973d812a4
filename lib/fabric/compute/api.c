#include "lib/fabric/compute/api.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"

#define MAX_PAGES 10000

struct tpu_place tpu_place_of_pod(const struct tpu_pod *pod)
{
	return (struct tpu_place){ pod->project, pod->zone };
}

static struct tpu_place place_of_cube(const struct tpu_compute *compute, uint32_t cube)
{
	return tpu_place_of_pod(&compute->inventory->pods[compute->inventory->cubes[cube].pod]);
}

/* us-central1-a is in us-central1. */
static int region_length(const char *zone)
{
	const char *dash = strrchr(zone, '-');

	return dash ? (int)(dash - zone) : (int)strlen(zone);
}

static char *scoped_url(const struct tpu_compute *compute, struct tpu_place place, bool zonal,
			const char *format, va_list args)
{
	char *path, *url;

	if (vasprintf(&path, format, args) < 0)
		return NULL;
	url = tpu_format("%s/projects/%s/%s/%.*s/%s", compute->endpoint, place.project,
			 zonal ? "zones" : "regions",
			 zonal ? (int)strlen(place.zone) : region_length(place.zone), place.zone,
			 path);
	free(path);
	return url;
}

char *tpu_zone_url(const struct tpu_compute *compute, struct tpu_place place, const char *format,
		   ...)
{
	va_list args;
	char *url;

	va_start(args, format);
	url = scoped_url(compute, place, true, format, args);
	va_end(args);
	return url;
}

char *tpu_region_url(const struct tpu_compute *compute, struct tpu_place place, const char *format,
		     ...)
{
	va_list args;
	char *url;

	va_start(args, format);
	url = scoped_url(compute, place, false, format, args);
	va_end(args);
	return url;
}

char *tpu_region_link(struct tpu_place place, const char *collection, const char *name)
{
	return tpu_format("projects/%s/regions/%.*s/%s/%s", place.project,
			  region_length(place.zone), place.zone, collection, name);
}

bool tpu_is_resource_name(const char *text)
{
	return *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz"
					   "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_")];
}

const char *tpu_link_name(const char *link)
{
	const char *slash = strrchr(link, '/');
	const char *name = slash ? slash + 1 : link;

	return tpu_is_resource_name(name) ? name : "";
}

struct tpu_http_call tpu_get_cube(const struct tpu_compute *compute, uint32_t cube)
{
	return (struct tpu_http_call){
		.method = "GET",
		.url = tpu_zone_url(compute, place_of_cube(compute, cube),
				    "instanceGroupManagers/%s/getAvailableAcceleratorTopologies",
				    compute->inventory->cubes[cube].instance_group),
	};
}

struct tpu_http_call tpu_get_instance(const struct tpu_compute *compute, uint32_t host)
{
	return (struct tpu_http_call){
		.method = "GET",
		.url = tpu_zone_url(compute, place_of_cube(compute, host / TPU_CUBE_HOSTS),
				    "instances/%s", compute->inventory->hosts[host].instance),
	};
}

struct tpu_http_call tpu_get_multi_mig(const struct tpu_compute *compute, const struct tpu_pod *pod,
				       const char *name)
{
	return (struct tpu_http_call){
		.method = "GET",
		.url = tpu_region_url(compute, tpu_place_of_pod(pod), "multiMigs/%s", name),
	};
}

/* Visits one page, and points the call at the next; at none after the last. */
static enum tpu_status turn_page(const struct tpu_compute_list *listing, struct tpu_http_call *call,
				 struct tpu_error *err)
{
	struct json_object *items = tpu_json_member(
		call->reply, listing->of_managed_instances ? "managedInstances" : "items",
		json_type_array);
	const char *token = tpu_json_string(call->reply, "nextPageToken", "");
	char *escaped, *next_url;
	bool repeated;

	if (!call->reply &&
	    (!listing->optional || call->limited || call->code == 401 || call->code / 100 != 4))
		return tpu_pass_error(&call->error, err);
	for (size_t i = 0; i < tpu_json_length(items); i++)
		listing->visit(json_object_array_get_idx(items, i), listing->context);
	if (!*token) {
		call->method = NULL;
		return TPU_OK;
	}
	escaped = tpu_http_escape(token);
	next_url = tpu_format("%s%cpageToken=%s", listing->url,
			      strchr(listing->url, '?') ? '&' : '?', escaped);
	repeated = strcmp(next_url, call->url) == 0;
	free(escaped);
	free(call->url);
	call->url = next_url;
	if (repeated)
		return tpu_fail(err, TPU_IO, "a list of the fabric's repeats a page");
	return TPU_OK;
}

enum tpu_status tpu_compute_read_lists(struct tpu_compute *compute,
				       const struct tpu_compute_list *listings, size_t count,
				       int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_http_call *calls = tpu_alloc(count, sizeof(*calls));
	enum tpu_status status = TPU_OK;
	bool more = true;

	for (size_t i = 0; i < count; i++)
		calls[i] = (struct tpu_http_call){
			.method = listings[i].of_managed_instances ? "POST" : "GET",
			.url = tpu_strdup(listings[i].url),
			.max_bytes = TPU_HTTP_LIST_BYTES,
			.background = listings[i].background,
		};
	for (int n_pages = 0; status == TPU_OK && more; n_pages++) {
		if (n_pages == MAX_PAGES)
			status = tpu_fail(err, TPU_IO, "a list has over %d pages", MAX_PAGES);
		else
			tpu_http_run(compute->http, calls, count, deadline_ms, NULL);
		more = false;
		for (size_t i = 0; i < count && status == TPU_OK; i++) {
			if (calls[i].method)
				status = turn_page(&listings[i], &calls[i], err);
			more |= calls[i].method != NULL;
		}
	}
	tpu_http_calls_destroy(calls, count);
	for (size_t i = 0; i < count; i++)
		free(listings[i].url);
	return status;
}

void tpu_collect_name(struct json_object *item, void *names)
{
	const char *name = tpu_json_string(item, "name", "");

	if (tpu_is_resource_name(name))
		tpu_json_push(names, json_object_new_string(name));
}

const char *tpu_name_at(const struct json_object *names, size_t index)
{
	return json_object_get_string(json_object_array_get_idx(names, index));
}

bool tpu_is_super_slice(const struct tpu_slice *slice)
{
	/* Only a multi-MIG or its policy can be seen with no hosts or no shape. */
	return !slice->n_hosts || !slice->shape.n_axes ||
	       tpu_shape_hosts(slice->shape, TPU_HOST_CHIPS) >= TPU_CUBE_HOSTS;
}

bool tpu_is_first_in_zone(const struct tpu_inventory *inventory, uint32_t pod)
{
	const struct tpu_discovery zone = { .project = inventory->pods[pod].project,
					    .zone = inventory->pods[pod].zone };

	for (uint32_t i = 0; i < pod; i++)
		if (tpu_discovery_covers(&zone, TPU_FABRIC_COMPUTE, &inventory->pods[i]))
			return false;
	return inventory->pods[pod].fabric == TPU_FABRIC_COMPUTE;
}
