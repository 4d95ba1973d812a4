/* Keeps a head's roster in step with Slurm. Each change is a line on standard error. */
#pragma once

#include "tools/tpuslice/elastic/submit.h"

/* jobs are the user's. It also cancels those of this head that are neither a slice's nor the gate.
 */
enum tpu_status tpu_slices_look(struct tpu_roster *roster, const struct tpu_slice_order *order,
				const struct tpu_jobs *jobs, struct tpu_error *err);

/* Submits a job for each slice that is due one. It stops at a refusal, and puts that slice off. */
enum tpu_status tpu_slices_replace(struct tpu_roster *roster, const struct tpu_slice_order *order,
				   struct tpu_error *err);

enum tpu_status tpu_slices_cancel(struct tpu_tether tether, struct tpu_error *err);

/* The host's NodeAddr, or its name where Slurm will not tell. */
void tpu_address_of_host(const char *host, char *address, size_t size);
