/*
 * Warm slices: those that outlive their job for SliceLinger seconds. The mark on their hosts is
 * only a hint. If it is lost the slice is an orphan, and if it is stale the next prolog forms it
 * anew.
 */
#pragma once

#include "lib/client/node.h"
#include "lib/reconcile/site.h"

/* Its name tells of a job that PrivateData has since hidden, so it may not stay warm. */
bool tpu_slice_betrays_job(const struct tpu_site *site, const struct tpu_slice *slice);

/* Marks the hosts of an active slice, in a pod that forms slices. The caller holds its lock. */
bool tpu_slice_keep_warm(const struct tpu_site *site, const struct tpu_slice *slice);

/* Takes the mark off the hosts of a slice that has been deformed. */
void tpu_slice_forget_warm(const struct tpu_site *site, const struct tpu_slice *slice);

/* Whether all its hosts are in service and marked for it, and its time has not run out. */
bool tpu_slice_is_warm(const struct tpu_config *config, const struct tpu_nodes *nodes,
		       const struct tpu_slice *slice);

/* Whether an epilog found the slice sound, and marked it, at that time or later. */
bool tpu_slice_kept_warm_since(const struct tpu_site *site, const struct tpu_slice *slice,
			       time_t when);
