/* One HTTP request as its handler sees it, and the tables that lead to handlers. */
#pragma once

#include "tools/sandbox/emulator/model/world.h"

enum {
	MAX_PATH_NAMES = 3
};

struct call {
	struct world *world;
	const char *method;
	const char *path;
	json_object *query;
	const char *body_text;
	json_object *body;
	char names[MAX_PATH_NAMES][NAME_SIZE]; /* what the route's stars matched */
	struct refusal refusal;
};

/* A handler runs under the lock. It returns its reply, or fills in the refusal and gives NULL. */
struct route {
	const char *method;
	const char *pattern;
	json_object *(*handle)(struct call *call);
};

/* Looks through a table that ends with an empty row, and fills in the call's names. */
const struct route *route_match(const struct route *routes, const char *path, struct call *call);

/* What follows the prefix, or NULL if the string begins otherwise. */
const char *after_prefix(const char *string, const char *prefix);
