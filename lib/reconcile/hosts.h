/* Keeps jobs off hosts that a prolog or an epilog found unfit. The watcher brings them back. */
#pragma once

#include "lib/reconcile/fault.h"

/* A host that is drained already keeps its reason. A missing one is set down as well. */
void tpu_hosts_drain(const struct tpu_site *site, uint32_t job_id,
		     const struct tpu_job_fault *faults, size_t n_faults);

/* For these, hosts is a mask per cube. */
void tpu_hosts_mark_foreign(const struct tpu_site *site, uint32_t job_id, const uint16_t *hosts);
/* They are sound, but cannot serve a slice of that size. */
void tpu_hosts_mark_unfit(const struct tpu_site *site, uint32_t job_id, const uint16_t *hosts,
			  size_t slice_hosts);
