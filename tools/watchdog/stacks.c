/* Groups the ranks by their Python stacks. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/array.h"
#include "lib/base/memory.h"
#include "lib/model/inventory/hostlist.h"
#include "tools/watchdog/watchdog.h"

struct rank {
	struct tpu_odd_rank name;
	struct tpu_text stack;
	/* Its other threads come and go, and would set every rank apart. */
	struct tpu_text main_thread;
	bool in_other_thread;
	size_t n_alike;
};

struct ranks {
	struct rank *items;
	size_t count;
	size_t capacity;
};

/* The lines of one rank mostly follow each other, so the search starts at the end. */
static struct rank *find_rank(struct ranks *ranks, const char *host, const char *number)
{
	struct rank *rank;

	for (size_t i = ranks->count; i-- > 0;)
		if (strcmp(ranks->items[i].name.rank, number) == 0 &&
		    strcmp(ranks->items[i].name.host, host) == 0)
			return &ranks->items[i];
	tpu_array_reserve(&ranks->items, &ranks->capacity, ranks->count + 1);
	rank = &ranks->items[ranks->count++];
	*rank = (struct rank){ 0 };
	tpu_copy(rank->name.rank, sizeof(rank->name.rank), number);
	tpu_copy(rank->name.host, sizeof(rank->name.host), host);
	return rank;
}

/* py-spy heads a thread with its id and state, and then its name, if it has one. */
static void add_line(struct rank *rank, char *line)
{
	tpu_make_printable(line);
	if (tpu_starts_with(line, "Thread ")) {
		const char *name = strchr(line, '"');

		rank->in_other_thread =
			rank->main_thread.length || (name && strcmp(name, "\"MainThread\"") != 0);
		tpu_text_printf(&rank->stack, "  Thread %s\n", name ? name : "");
		return;
	}
	tpu_text_printf(&rank->stack, "%s%s\n", *line == ' ' ? "" : "  ", line);
	if (!rank->in_other_thread)
		tpu_text_printf(&rank->main_thread, "%s\n", line);
}

static int compare_stacks(const struct rank *a, const struct rank *b)
{
	return strcmp(tpu_text_peek(&a->main_thread), tpu_text_peek(&b->main_thread));
}

static int compare_ranks(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;
	int order =
		a->n_alike != b->n_alike ? TPU_ORDER(a->n_alike, b->n_alike) : compare_stacks(a, b);

	return order ? order : strverscmp(a->name.rank, b->name.rank);
}

static size_t count_alike(const struct ranks *ranks, size_t first)
{
	size_t end = first + 1;

	while (end < ranks->count && compare_stacks(&ranks->items[first], &ranks->items[end]) == 0)
		end++;
	return end - first;
}

static void describe(const struct rank *group, struct tpu_text *report)
{
	const char **hosts = tpu_alloc(group->n_alike, sizeof(*hosts));
	const char **numbers = tpu_alloc(group->n_alike, sizeof(*numbers));
	size_t n_hosts = 0;
	char *host_list, *rank_list;

	for (size_t i = 0; i < group->n_alike; i++) {
		numbers[i] = group[i].name.rank;
		if (!n_hosts || strcmp(hosts[n_hosts - 1], group[i].name.host) != 0)
			hosts[n_hosts++] = group[i].name.host;
	}
	host_list = tpu_hostlist_compress(hosts, n_hosts);
	rank_list = tpu_hostlist_compress(numbers, group->n_alike);
	tpu_text_printf(report, "rank%s %s on %s:\n%s", tpu_plural(group->n_alike), rank_list,
			host_list, tpu_text_peek(&group->stack));
	free(host_list);
	free(rank_list);
	free(hosts);
	free(numbers);
}

static void read_answers(const char *answers, struct ranks *ranks)
{
	char *copy = tpu_strdup(answers);

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		const char *host, *number;

		if (!tpu_starts_with(line, TPU_STACK_LINE))
			continue;
		line += strlen(TPU_STACK_LINE);
		host = strsep(&line, " ");
		number = strsep(&line, " ");
		if (line)
			add_line(find_rank(ranks, host, number), line);
	}
	free(copy);
}

/* A launcher in the script is no rank, and so no odd one. */
static struct tpu_odd_rank find_odd(const struct ranks *ranks)
{
	struct tpu_odd_rank odd = { "", "" };
	size_t n_alone = 0, n_in_groups = 0;

	for (size_t i = 0; i < ranks->count; i++) {
		if (ranks->items[i].n_alike > 1) {
			n_in_groups++;
		} else if (strcmp(ranks->items[i].name.rank, "script") != 0) {
			n_alone++;
			odd = ranks->items[i].name;
		}
	}
	return n_alone == 1 && n_in_groups ? odd : (struct tpu_odd_rank){ "", "" };
}

struct tpu_odd_rank tpu_stacks_group(const char *answers, struct tpu_text *report)
{
	struct ranks ranks = { 0 };
	struct tpu_odd_rank odd = { "", "" };

	read_answers(answers, &ranks);
	if (!ranks.count)
		return odd;
	qsort(ranks.items, ranks.count, sizeof(*ranks.items), compare_ranks);
	for (size_t first = 0, n_alike; first < ranks.count; first += n_alike) {
		n_alike = count_alike(&ranks, first);
		for (size_t i = 0; i < n_alike; i++)
			ranks.items[first + i].n_alike = n_alike;
	}
	qsort(ranks.items, ranks.count, sizeof(*ranks.items), compare_ranks);
	for (size_t i = 0; i < ranks.count; i += ranks.items[i].n_alike)
		describe(&ranks.items[i], report);
	odd = find_odd(&ranks);
	for (size_t i = 0; i < ranks.count; i++) {
		tpu_text_clear(&ranks.items[i].stack);
		tpu_text_clear(&ranks.items[i].main_thread);
	}
	free(ranks.items);
	return odd;
}
