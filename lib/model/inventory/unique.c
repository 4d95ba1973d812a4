#include "lib/model/inventory/unique.h"

#include <stdlib.h>
#include <string.h>

static int compare_optional(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "");
}

static int compare_names(const void *left, const void *right)
{
	const struct tpu_listing *a = left;
	const struct tpu_listing *b = right;
	int order = strcmp(a->name, b->name);

	if (order || !a->scope || !b->scope)
		return order;
	order = compare_optional(a->scope->project, b->scope->project);
	return order ? order : compare_optional(a->scope->zone, b->scope->zone);
}

static int compare_listings(const void *left, const void *right)
{
	const struct tpu_listing *a = left;
	const struct tpu_listing *b = right;
	int order = compare_names(a, b);

	return order ? order : (a->entry > b->entry) - (a->entry < b->entry);
}

enum tpu_status tpu_listings_sort(struct tpu_listing *listings, size_t n_listings, const char *noun,
				  struct tpu_error *err)
{
	qsort(listings, n_listings, sizeof(*listings), compare_listings);
	for (size_t i = 1; i < n_listings; i++) {
		const struct tpu_entry *first = listings[i - 1].entry;

		if (compare_names(&listings[i - 1], &listings[i]) != 0)
			continue;
		if (first == listings[i].entry)
			tpu_error_set(err, TPU_BAD_INPUT, "%s %s is listed twice", noun,
				      listings[i].name);
		else
			tpu_error_set(err, TPU_BAD_INPUT, "%s %s is already listed at %s:%u", noun,
				      listings[i].name, first->origin.file, first->origin.line);
		return tpu_origin_blame(listings[i].entry->origin, err);
	}
	return TPU_OK;
}

const struct tpu_listing *tpu_listings_find(const struct tpu_listing *listings, size_t n_listings,
					    const char *name)
{
	const struct tpu_listing wanted = { .name = name };

	return bsearch(&wanted, listings, n_listings, sizeof(*listings), compare_names);
}
