/* The metrics, by where they come from. */
#pragma once

#include "lib/client/snapshot/snapshot.h"
#include "lib/reconcile/totals.h"
#include "tools/tpuslice/metrics/exposition.h"

void tpu_expose_pods(struct tpu_exposition *out, const struct tpu_snapshot *snapshot);
void tpu_expose_jobs(struct tpu_exposition *out, const struct tpu_snapshot *snapshot);
void tpu_expose_totals(struct tpu_exposition *out, const struct tpu_totals *totals);
void tpu_expose_watcher(struct tpu_exposition *out, const struct tpu_snapshot *snapshot);

/* costs.c */
void tpu_expose_costs(struct tpu_exposition *out, const struct tpu_snapshot *snapshot);
