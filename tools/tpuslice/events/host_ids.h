/*
 * Numbers for the hosts in the log's host lists, in the order in which they first appear. The
 * inventory may have changed since, and libslurm would take minutes over a month of lists.
 */
#pragma once

#include <stdbool.h>

#include "lib/base/index.h"

/* A list of hosts is a chain of runs, known by its first; 0 is the empty list. */
struct tpu_host_run {
	uint32_t first_id;
	uint32_t count;
	uint32_t next;
};

/* Starts as { 0 }. */
struct tpu_host_ids {
	struct tpu_index by_name;
	uint32_t n_hosts;
	struct tpu_host_run *runs; /* runs[0] is unused */
	size_t n_runs;
	size_t capacity;
};

/* Returns the chain of the list's hosts, followed by rest. list is as Slurm writes one, or NULL. */
uint32_t tpu_host_ids_add(struct tpu_host_ids *ids, const char *list, uint32_t rest);

/* Whether the list has a host with an id below that. */
bool tpu_host_ids_has_below(struct tpu_host_ids *ids, const char *list, uint32_t limit);

void tpu_host_ids_clear(struct tpu_host_ids *ids);
