#include "tools/tpuslice/events/host_ids.h"

#include <ctype.h>
#include <string.h>

#include "lib/base/array.h"
#include "lib/model/inventory/inventory.h"

/* With room for inventories that have come and gone. A damaged line cannot ask for more. */
#define MAX_HOSTS (4 * TPU_MAX_CUBES * TPU_CUBE_HOSTS)

struct chain {
	struct tpu_host_ids *ids;
	uint32_t head;
	uint32_t rest;
};

static void add_host(struct chain *chain, uint64_t key)
{
	struct tpu_host_ids *ids = chain->ids;
	struct tpu_host_run *run = chain->head != chain->rest ? &ids->runs[chain->head] : NULL;
	uint32_t number = tpu_index_get(&ids->by_name, key);

	if (!number && ids->n_hosts == MAX_HOSTS)
		return;
	if (!number)
		number = *tpu_index_at(&ids->by_name, key) = ++ids->n_hosts;
	if (run && run->first_id + run->count == number - 1) {
		run->count++;
		return;
	}
	tpu_array_reserve(&ids->runs, &ids->capacity, ++ids->n_runs + 1);
	ids->runs[ids->n_runs] = (struct tpu_host_run){ number - 1, 1, chain->head };
	chain->head = ids->n_runs;
}

/* "0008-0015" or "7". A name is its stem, its number, and how many digits that has. */
static const char *add_range(struct chain *chain, uint64_t stem, const char *text)
{
	char *end;
	uint64_t low = strtoull(text, &end, 10);
	uint64_t width = end - text;
	uint64_t high = *end == '-' ? strtoull(end + 1, &end, 10) : low;
	uint64_t wider = 1;

	for (uint64_t i = 0; i < width; i++)
		wider *= 10;
	for (uint64_t i = 0; high - low < MAX_HOSTS && i <= high - low; i++) {
		if (width && low + i == wider) {
			width++;
			wider *= 10;
		}
		add_host(chain, tpu_key_mix(stem + width, low + i));
	}
	return end;
}

uint32_t tpu_host_ids_add(struct tpu_host_ids *ids, const char *list, uint32_t rest)
{
	struct chain chain = { ids, rest, rest };

	while (list && *list) {
		size_t length = strcspn(list, "[,");
		bool has_ranges = list[length] == '[';
		uint64_t stem = 0;

		while (!has_ranges && length && isdigit((unsigned char)list[length - 1]))
			length--;
		for (size_t i = 0; i < length; i++)
			stem = tpu_key_mix(stem, (unsigned char)list[i]);
		list = add_range(&chain, stem, list + length + has_ranges);
		while (has_ranges && *list == ',')
			list = add_range(&chain, stem, list + 1);
		list += strcspn(list, ",");
		list += *list == ',';
	}
	return chain.head;
}

bool tpu_host_ids_has_below(struct tpu_host_ids *ids, const char *list, uint32_t limit)
{
	size_t n_runs = ids->n_runs;
	bool has = false;

	for (uint32_t run = tpu_host_ids_add(ids, list, 0); run; run = ids->runs[run].next)
		has |= ids->runs[run].first_id < limit;
	ids->n_runs = n_runs;
	return has;
}

void tpu_host_ids_clear(struct tpu_host_ids *ids)
{
	tpu_index_clear(&ids->by_name);
	free(ids->runs);
	*ids = (struct tpu_host_ids){ 0 };
}
