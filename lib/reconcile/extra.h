/*
 * The one writer of a node's Extra. Slurm has no compare-and-swap, so the watcher, the prolog and
 * the epilog take turns under a lock, and each changes only its own part of what it has just read.
 */
#pragma once

#include "lib/model/record/node.h"
#include "lib/reconcile/site.h"

typedef void tpu_record_edit(struct tpu_node_record *record, const void *context);

/* hosts has a mask for each cube. Hosts that are left with the same text share a request. */
enum tpu_status tpu_extra_edit(const struct tpu_site *site, const uint16_t *hosts,
			       tpu_record_edit *edit, const void *context, struct tpu_error *err);
