/* Names that must be unique within a scope, each with the line that gave it. */
#pragma once

#include "lib/model/inventory/build.h"

struct tpu_listing {
	const char *name;
	const struct tpu_pod *scope; /* its project and zone are the scope; NULL for the cluster */
	const struct tpu_entry *entry;
	uint32_t id;
};

/* Sorts the listings by name. An error blames the later of two equal ones; noun says what it is. */
enum tpu_status tpu_listings_sort(struct tpu_listing *listings, size_t n_listings, const char *noun,
				  struct tpu_error *err);

/* Among sorted listings with no scope. NULL if there is none. */
const struct tpu_listing *tpu_listings_find(const struct tpu_listing *listings, size_t n_listings,
					    const char *name);
