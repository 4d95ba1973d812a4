#include "tools/sandbox/emulator/compute/api.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Links name Google's host, as real ones do whatever the endpoint. Nothing ever follows them. */
#define LINK_ROOT "https://www.googleapis.com/compute/beta/"

enum {
	PATH_SIZE = 256
};

static const struct {
	enum scope scope;
	const struct route *routes;
} services[] = {
	{ ZONAL, group_routes },        { ZONAL, instance_routes },
	{ ZONAL, reservation_routes },  { ZONAL, zone_operation_routes },
	{ REGIONAL, multi_mig_routes }, { REGIONAL, region_operation_routes },
};

static const char *scope_path(char path[PATH_SIZE], const struct world *world, enum scope scope)
{
	snprintf(path, PATH_SIZE, "projects/%s/%s/%s", world->project,
		 scope == ZONAL ? "zones" : "regions",
		 scope == ZONAL ? world->zone : world->region);
	return path;
}

/* What follows "projects/P/zones/Z/" or its regional twin; NULL if the path leads elsewhere. */
static const char *within(const struct world *world, enum scope scope, const char *path)
{
	char prefix[PATH_SIZE];
	const char *rest = after_prefix(path, scope_path(prefix, world, scope));

	return rest ? after_prefix(rest, "/") : NULL;
}

json_object *compute_handle(struct call *call)
{
	const char *path = after_prefix(call->path, "/compute/beta/");

	for (size_t i = 0; path && i < TPU_COUNT(services); i++) {
		const char *rest = within(call->world, services[i].scope, path);
		const struct route *route =
			rest ? route_match(services[i].routes, rest, call) : NULL;

		if (route)
			return route->handle(call);
	}
	refuse(&call->refusal, REFUSED_NOT_FOUND, "The resource '%.300s' was not found",
	       path ? path : call->path);
	return NULL;
}

json_object *scope_link(const struct world *world, enum scope scope)
{
	char path[PATH_SIZE];

	return textf(LINK_ROOT "%s", scope_path(path, world, scope));
}

json_object *link_to(const struct world *world, enum scope scope, const char *format, ...)
{
	char path[PATH_SIZE];
	char rest[PATH_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(rest, sizeof(rest), format, args);
	va_end(args);
	return textf(LINK_ROOT "%s/%s", scope_path(path, world, scope), rest);
}

const char *linked_name(const struct world *world, const char *link, const char *collection)
{
	const char *rest = strstr(link, "projects/");

	rest = rest ? within(world, REGIONAL, rest) : NULL;
	rest = rest ? after_prefix(rest, collection) : NULL;
	return rest ? after_prefix(rest, "/") : NULL;
}

json_object *resource_id(const char *kind, const char *name)
{
	return textf("%" PRIu64, opaque_number(kind, name));
}

json_object *resource(json_object *fields, const char *kind, const char *name,
		      json_object *self_link)
{
	json_object_object_add(fields, "kind", textf("compute#%s", kind));
	json_object_object_add(fields, "id", resource_id(kind, name));
	json_object_object_add(fields, "name", text(name));
	json_object_object_add(fields, "selfLink", self_link);
	return fields;
}

json_object *error_list(const char *code, const char *message)
{
	return OBJECT({ "errors",
			array_of(OBJECT({ "code", text(code) }, { "message", text(message) })) });
}
