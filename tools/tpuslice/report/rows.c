/* The report's tables. */
#include <string.h>

#include "lib/base/array.h"
#include "tools/tpuslice/report/report.h"

const char *const tpu_key_names[TPU_KEYS] = { "account", "user", "job", "name", "shape", "cause" };

uint32_t tpu_words_add(struct tpu_words *words, const char *text)
{
	uint32_t *word = text && *text ? tpu_index_at(&words->index, tpu_hash(text)) : NULL;

	if (word && !*word) {
		*word = ++words->count;
		tpu_array_reserve(&words->texts, &words->capacity, words->count + 1);
		words->texts[*word] = tpu_strdup(text);
		tpu_make_printable(words->texts[*word]);
	}
	return word ? *word : 0;
}

uint32_t tpu_rows_find(struct tpu_rows *rows, const uint32_t keys[TPU_KEYS])
{
	uint64_t key = 0;
	uint32_t *number;

	for (size_t i = 0; i < TPU_KEYS; i++)
		key = tpu_key_mix(key, keys[i]);
	number = tpu_index_at(&rows->index, key);
	if (!*number) {
		tpu_array_reserve(&rows->items, &rows->capacity, rows->count + 1);
		rows->items[rows->count] = (struct tpu_row){ 0 };
		memcpy(rows->items[rows->count].keys, keys, sizeof(rows->items->keys));
		*number = ++rows->count;
	}
	return *number - 1;
}

void tpu_rows_clear(struct tpu_rows *rows)
{
	tpu_index_clear(&rows->index);
	free(rows->items);
	*rows = (struct tpu_rows){ 0 };
}

int64_t tpu_chip_sum(const int64_t chip_s[TPU_CLASSES], enum tpu_class end)
{
	int64_t sum = 0;

	for (enum tpu_class class = 0; class < end; class ++)
		sum += chip_s[class];
	return sum;
}

static int compare_rows(const void *left, const void *right)
{
	const struct tpu_row *a = left, *b = right;
	int order = TPU_ORDER(tpu_chip_sum(b->chip_s, TPU_CLASSES),
			      tpu_chip_sum(a->chip_s, TPU_CLASSES));

	return order ? order : memcmp(a->keys, b->keys, sizeof(a->keys));
}

struct tpu_rows tpu_report_group(const struct tpu_report *report, unsigned keys, bool jobs_only)
{
	struct tpu_rows groups = { 0 };

	for (size_t i = 0; i < report->rows.count; i++) {
		const struct tpu_row *row = &report->rows.items[i];
		uint32_t chosen[TPU_KEYS];
		struct tpu_row *group;
		uint32_t place;

		if ((!row->n_interrupts && !tpu_chip_sum(row->chip_s, TPU_CLASSES)) ||
		    (jobs_only && keys != 1 << TPU_BY_CAUSE && !row->keys[TPU_BY_USER]))
			continue;
		for (size_t key = 0; key < TPU_KEYS; key++)
			chosen[key] = keys >> key & 1 ? row->keys[key] : 0;
		place = tpu_rows_find(&groups, chosen);
		group = &groups.items[place];
		group->n_interrupts += row->n_interrupts;
		for (enum tpu_class class = 0; class < TPU_CLASSES; class ++)
			group->chip_s[class] += row->chip_s[class];
	}
	tpu_index_clear(&groups.index);
	if (groups.count)
		qsort(groups.items, groups.count, sizeof(*groups.items), compare_rows);
	return groups;
}

void tpu_report_clear(struct tpu_report *report)
{
	for (size_t word = 1; word <= report->words.count; word++)
		free(report->words.texts[word]);
	free(report->words.texts);
	tpu_index_clear(&report->words.index);
	tpu_rows_clear(&report->rows);
	free(report->offences);
	*report = (struct tpu_report){ 0 };
}
