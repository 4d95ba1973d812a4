/* The part of Compute Engine's beta API that slicing uses, and what its handlers share. */
#pragma once

#include "tools/sandbox/emulator/base/values.h"
#include "tools/sandbox/emulator/http/call.h"

/* Every pod is a block of this one reservation. */
#define RESERVATION_NAME "reservation"

enum scope {
	ZONAL,
	REGIONAL,
};

extern const struct route group_routes[], instance_routes[], reservation_routes[],
	multi_mig_routes[], zone_operation_routes[], region_operation_routes[];

json_object *compute_handle(struct call *call);

/* The URL of the zone or region, and of something in it. */
json_object *scope_link(const struct world *world, enum scope scope);
json_object *link_to(const struct world *world, enum scope scope, const char *format, ...)
	TPU_PRINTF(3);
/* The name at the end of a full or partial URL into a regional collection; NULL if it is none. */
const char *linked_name(const struct world *world, const char *link, const char *collection);

/* Adds the fields that all resources have, and returns the same object. */
json_object *resource(json_object *fields, const char *kind, const char *name,
		      json_object *self_link);
json_object *resource_id(const char *kind, const char *name);
/* Upcoming maintenance. With no start it is a repair; with no reason, an update. */
json_object *render_window(const char *reason, double start);

/* {"errors": [...]}, as operations and failed slices carry it. */
json_object *error_list(const char *code, const char *message);
