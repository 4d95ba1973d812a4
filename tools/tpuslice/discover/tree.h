/* Puts the hosts of one cube in tree order. */
#pragma once

#include "lib/fabric/discovery.h"

struct tpu_tree_member {
	const struct tpu_found_host *host;
	int earlier_place; /* or -1 */
	unsigned place;    /* the result */
};

/*
 * The two halves of a partition may come in either order. They keep the order that most of their
 * hosts had, or else go by name. False if the partitions are no binary tree. Reorders members.
 */
bool tpu_tree_order(struct tpu_tree_member *members, size_t count);
