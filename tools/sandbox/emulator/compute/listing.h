/* Paged lists. Their order means nothing, and a page token survives changes to the list. */
#pragma once

#include "tools/sandbox/emulator/http/call.h"

struct listing {
	const char *kind; /* NULL if the reply has none */
	const char *key;  /* NULL for "items" */
	json_object *(*render)(const struct world *world, const void *item);
	struct listed *entries;
	size_t n_entries;
};

void listing_add(struct listing *listing, const char *name, const void *item);
/* Renders the page that the call asks for, as a handler does, and releases the entries. */
json_object *listing_page(struct listing *listing, struct call *call);
