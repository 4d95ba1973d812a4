#include "tools/tpuslice/discover/tree.h"

#include <stdlib.h>
#include <string.h>

static int compare_names(const void *left, const void *right)
{
	const struct tpu_tree_member *a = left, *b = right;

	return strverscmp(a->host->instance, b->host->instance);
}

/* Moves the hosts in the first host's partition to the front, and returns how many they are. */
static size_t gather_first_half(struct tpu_tree_member *members, size_t count, unsigned level)
{
	size_t n_first = 0;

	qsort(members, count, sizeof(*members), compare_names);
	for (size_t i = 0; i < count; i++) {
		struct tpu_tree_member member = members[i];

		if (member.host->partitions[level] == members[0].host->partitions[level]) {
			members[i] = members[n_first];
			members[n_first++] = member;
		}
	}
	return n_first;
}

static bool order(struct tpu_tree_member *members, size_t count, unsigned level, unsigned start)
{
	unsigned half = TPU_CUBE_HOSTS >> (level + 1);
	int votes_to_swap = 0;
	size_t n_first;

	if (!count)
		return true;
	if (level == TPU_TREE_LEVELS) {
		members[0].place = start;
		return count == 1;
	}
	n_first = gather_first_half(members, count, level);
	for (size_t i = 0; i < count; i++) {
		bool was_second = members[i].earlier_place & half;

		if (i > n_first &&
		    members[i].host->partitions[level] != members[n_first].host->partitions[level])
			return false;
		if (members[i].earlier_place >= 0)
			votes_to_swap += was_second == (i < n_first) ? 1 : -1;
	}
	return order(members, n_first, level + 1, votes_to_swap > 0 ? start + half : start) &&
	       order(members + n_first, count - n_first, level + 1,
		     votes_to_swap > 0 ? start : start + half);
}

bool tpu_tree_order(struct tpu_tree_member *members, size_t count)
{
	return order(members, count, 0, 0);
}
