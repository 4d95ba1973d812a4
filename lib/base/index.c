#include "lib/base/index.h"

#include <stdbool.h>

#include "lib/base/memory.h"

#define FIRST_SIZE 64

struct tpu_index_slot {
	uint64_t key;
	uint32_t value;
	bool is_used;
};

static struct tpu_index_slot *find(const struct tpu_index *index, uint64_t key)
{
	size_t at = (key ^ key >> 32) & (index->n_slots - 1);

	while (index->slots[at].is_used && index->slots[at].key != key)
		at = (at + 1) & (index->n_slots - 1);
	return &index->slots[at];
}

static void grow(struct tpu_index *index)
{
	struct tpu_index old = *index;

	index->n_slots = old.n_slots ? 2 * old.n_slots : FIRST_SIZE;
	index->slots = tpu_alloc(index->n_slots, sizeof(*index->slots));
	for (size_t i = 0; i < old.n_slots; i++)
		if (old.slots[i].is_used)
			*find(index, old.slots[i].key) = old.slots[i];
	free(old.slots);
}

uint32_t tpu_index_get(const struct tpu_index *index, uint64_t key)
{
	return index->n_slots ? find(index, key)->value : 0;
}

uint32_t *tpu_index_at(struct tpu_index *index, uint64_t key)
{
	struct tpu_index_slot *slot;

	if (4 * index->count >= 3 * index->n_slots)
		grow(index);
	slot = find(index, key);
	index->count += !slot->is_used;
	slot->is_used = true;
	slot->key = key;
	return &slot->value;
}

void tpu_index_clear(struct tpu_index *index)
{
	free(index->slots);
	*index = (struct tpu_index){ 0 };
}
