/*
 * The file of the cluster's totals. No job waits on it for long or fails for it: it is
 * never synced, and what cannot be counted is lost. Prometheus takes a lost file for a reset.
 */
#pragma once

#include "lib/client/job.h"
#include "lib/reconcile/site.h"
#include "lib/reconcile/totals.h"

/* For the prolog, once the job's slices are active. */
void tpu_ledger_count_start(const struct tpu_site *site, const struct tpu_job *job,
			    int64_t form_ms);

/* For the epilog: why the attempt ended. */
void tpu_ledger_count_end(const struct tpu_site *site, const struct tpu_job *job);

void tpu_ledger_count_deform(const struct tpu_site *site, const struct tpu_job *job,
			     enum tpu_status status, int64_t deform_ms);

/* All zero if nothing has been counted yet. */
enum tpu_status tpu_ledger_read(const char *state_directory, struct tpu_totals *totals,
				struct tpu_error *err);
