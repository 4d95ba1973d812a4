/* A hash table from 64-bit keys to small numbers, such as places in an array. Starts as { 0 }. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct tpu_index {
	struct tpu_index_slot *slots;
	size_t n_slots;
	size_t count;
};

/* One key out of several parts. */
static inline uint64_t tpu_key_mix(uint64_t key, uint64_t part)
{
	key = (key ^ key >> 29) * 0xbf58476d1ce4e5b9ULL + part;
	return (key ^ key >> 32) * 0x9e3779b97f4a7c15ULL + 1;
}

/* 0 for a key that is absent. */
uint32_t tpu_index_get(const struct tpu_index *index, uint64_t key);

/* The key's value, which starts as 0. The pointer lasts until the next call. */
uint32_t *tpu_index_at(struct tpu_index *index, uint64_t key);

void tpu_index_clear(struct tpu_index *index);
