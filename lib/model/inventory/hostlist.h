/*
 * Slurm's host lists, "tpu[0000-0015]", without a Slurm type in sight. lib/client/hostlist.c
 * implements this with libslurm; it needs no slurm.conf and is safe inside slurmctld.
 */
#pragma once

#include <stddef.h>

#include "lib/base/error.h"

struct tpu_names {
	char **items;
	size_t count;
};

/* Keeps the written order. Refuses a list of more than max_names before expanding it. */
enum tpu_status tpu_hostlist_expand(const char *hostlist, size_t max_names, struct tpu_names *names,
				    struct tpu_error *err);

/* Keeps the order. The caller frees the result. */
char *tpu_hostlist_compress(const char *const *names, size_t count);

void tpu_names_clear(struct tpu_names *names);
