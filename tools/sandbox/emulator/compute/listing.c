#include "tools/sandbox/emulator/compute/listing.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sandbox/emulator/base/values.h"

enum {
	MAX_RESULTS = 500,
	ENTRIES_PER_STEP = 1024,
};

/* Ends in characters that a client must escape, as Google's tokens do. */
#define TOKEN_SUFFIX "+=="

struct listed {
	uint64_t rank;
	const void *item;
};

void listing_add(struct listing *listing, const char *name, const void *item)
{
	if (listing->n_entries % ENTRIES_PER_STEP == 0) {
		listing->entries =
			reallocarray(listing->entries, listing->n_entries + ENTRIES_PER_STEP,
				     sizeof(*listing->entries));
		if (!listing->entries)
			errx(EXIT_FAILURE, "out of memory");
	}
	listing->entries[listing->n_entries++] =
		(struct listed){ .rank = opaque_number("rank", name), .item = item };
}

static int by_rank(const void *left, const void *right)
{
	const struct listed *a = left;
	const struct listed *b = right;

	return (a->rank > b->rank) - (a->rank < b->rank);
}

static bool read_query(struct call *call, uint64_t *first_rank, size_t *page_size)
{
	const char *token = get_text(call->query, "pageToken");
	char *end;
	long limit = strtol(get_text(call->query, "maxResults"), &end, 10);

	if (*end || limit < 0 || limit > MAX_RESULTS)
		return refuse(&call->refusal, REFUSED_INVALID,
			      "Invalid value for field 'maxResults'. Must be from 0 to %d",
			      MAX_RESULTS);
	*page_size = limit ? limit : MAX_RESULTS;
	if (call->world->page_size >= 1 && (size_t)call->world->page_size < *page_size)
		*page_size = (size_t)call->world->page_size;
	*first_rank = strtoull(token, &end, 16);
	if (*token && strcmp(end, TOKEN_SUFFIX) != 0)
		return refuse(&call->refusal, REFUSED_INVALID,
			      "Invalid value for field 'pageToken'");
	if (get(call->query, "filter") || get(call->query, "orderBy"))
		return refuse(&call->refusal, REFUSED_INVALID,
			      "The emulator implements neither 'filter' nor 'orderBy'");
	return true;
}

static json_object *render_page(const struct listing *listing, const struct world *world,
				uint64_t first_rank, size_t page_size)
{
	json_object *items = NULL;
	json_object *token = NULL;

	for (size_t i = 0; i < listing->n_entries && !token; i++) {
		const struct listed *entry = &listing->entries[i];

		if (entry->rank < first_rank)
			continue;
		if (!items)
			items = json_object_new_array();
		if (tpu_json_length(items) < page_size)
			json_object_array_add(items, listing->render(world, entry->item));
		else
			token = textf("%" PRIx64 TOKEN_SUFFIX, entry->rank);
	}
	return OBJECT({ "kind", text(listing->kind) },
		      { listing->key ? listing->key : "items", items }, { "nextPageToken", token });
}

json_object *listing_page(struct listing *listing, struct call *call)
{
	json_object *page = NULL;
	uint64_t first_rank = 0;
	size_t page_size = 0;

	if (listing->n_entries)
		qsort(listing->entries, listing->n_entries, sizeof(*listing->entries), by_rank);
	if (read_query(call, &first_rank, &page_size))
		page = render_page(listing, call->world, first_rank, page_size);
	free(listing->entries);
	return page;
}
