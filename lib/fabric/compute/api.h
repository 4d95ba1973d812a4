/* Compute Engine's URLs, lists and state names, and the back end's own state. */
#pragma once

#include "lib/fabric/backend.h"
#include "lib/fabric/compute/census.h"
#include "lib/fabric/compute/notices.h"
#include "lib/fabric/http.h"

struct tpu_compute {
	const struct tpu_inventory *inventory;
	struct tpu_http *http;
	char *endpoint; /* with no closing slash */
	char *journal_directory;
	struct tpu_cube_detail *details; /* one per cube; see detail.h */
	struct tpu_notices notices;
	struct tpu_census census;
};

/* A project and zone. The strings are borrowed. */
struct tpu_place {
	const char *project;
	const char *zone;
};

struct tpu_place tpu_place_of_pod(const struct tpu_pod *pod);

/*
 * The caller frees each result. A link names a resource inside a
 * request's body.
 */
char *tpu_zone_url(const struct tpu_compute *compute, struct tpu_place place, const char *format,
		   ...) TPU_PRINTF(3);
char *tpu_region_url(const struct tpu_compute *compute, struct tpu_place place, const char *format,
		     ...) TPU_PRINTF(3);
char *tpu_region_link(struct tpu_place place, const char *collection, const char *name);

/* Whether text is a resource name, and so safe inside a URL. */
bool tpu_is_resource_name(const char *text);

/* The last part of a link, inside it; "" unless that is a resource name. */
const char *tpu_link_name(const char *link);

struct tpu_http_call tpu_get_cube(const struct tpu_compute *compute, uint32_t cube);
struct tpu_http_call tpu_get_instance(const struct tpu_compute *compute, uint32_t host);
struct tpu_http_call tpu_get_multi_mig(const struct tpu_compute *compute, const struct tpu_pod *pod,
				       const char *name);

/* Borrows item. */
typedef void tpu_item_visitor(struct json_object *item, void *context);

struct tpu_compute_list {
	char *url; /* taken over */
	tpu_item_visitor *visit;
	void *context;
	bool background;
	bool optional;             /* counts as empty if it does not exist or is forbidden */
	bool of_managed_instances; /* the one list that is a POST, with items by another name */
};

/* Visits the items of every page of each list. The lists are read side by side. */
enum tpu_status tpu_compute_read_lists(struct tpu_compute *compute,
				       const struct tpu_compute_list *listings, size_t count,
				       int64_t deadline_ms, struct tpu_error *err);

/* A visitor that adds the item's name to a JSON array, and a reader of that array. */
void tpu_collect_name(struct json_object *item, void *names);
const char *tpu_name_at(const struct json_object *names, size_t index);

/* Whether a multi-MIG forms it, as opposed to one partition of a cube. */
bool tpu_is_super_slice(const struct tpu_slice *slice);

/* Whether no earlier pod of this back end is in the same project and zone. */
bool tpu_is_first_in_zone(const struct tpu_inventory *inventory, uint32_t pod);
