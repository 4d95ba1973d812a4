#include "lib/inventory/unique.h"

#include <stdlib.h>
#include <string.h>

static int compare_optional(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "");
}

static int compare_names(const void *left, const void *right)
{
	const struct tpu_claim *a = left;
	const struct tpu_claim *b = right;
	int order = strcmp(a->name, b->name);

	if (order || !a->scope || !b->scope)
		return order;
	order = compare_optional(a->scope->project, b->scope->project);
	return order ? order : compare_optional(a->scope->zone, b->scope->zone);
}

static int compare_claims(const void *left, const void *right)
{
	const struct tpu_claim *a = left;
	const struct tpu_claim *b = right;
	int order = compare_names(a, b);

	return order ? order : (a->entry > b->entry) - (a->entry < b->entry);
}

enum tpu_status tpu_claims_sort(struct tpu_claim *claims, size_t n_claims, const char *noun,
				struct tpu_error *err)
{
	qsort(claims, n_claims, sizeof(*claims), compare_claims);
	for (size_t i = 1; i < n_claims; i++) {
		const struct tpu_entry *first = claims[i - 1].entry;

		if (compare_names(&claims[i - 1], &claims[i]) != 0)
			continue;
		if (first == claims[i].entry)
			tpu_error_set(err, TPU_BAD_INPUT, "%s %s is listed twice", noun,
				      claims[i].name);
		else
			tpu_error_set(err, TPU_BAD_INPUT, "%s %s is already listed at %s:%u", noun,
				      claims[i].name, first->origin.file, first->origin.line);
		return tpu_origin_blame(claims[i].entry->origin, err);
	}
	return TPU_OK;
}

const struct tpu_claim *tpu_claims_find(const struct tpu_claim *claims, size_t n_claims,
					const char *name)
{
	const struct tpu_claim wanted = { .name = name };

	return bsearch(&wanted, claims, n_claims, sizeof(*claims), compare_names);
}
