/* For `tpuslice drain`: the jobs that still run on some hosts, given as a mask per cube. */
#pragma once

#include "lib/reconcile/site.h"

/* Prints a line for each, which says whether it will be moved; or adds it to array. */
enum tpu_status tpu_occupants_list(const struct tpu_site *site, const uint16_t *hosts, bool moves,
				   struct json_object *array, struct tpu_error *err);

/* Returns once that time has come, and the hosts are drained and have no job. */
enum tpu_status tpu_occupants_await(const struct tpu_site *site, const uint16_t *hosts, time_t from,
				    struct tpu_error *err);
