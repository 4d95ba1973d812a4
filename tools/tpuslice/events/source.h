/* What the commands that read the event log share: where it is, a period, and a choice of hosts. */
#pragma once

#include "lib/reconcile/event_files.h"
#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/events/host_ids.h"

#define TPU_LOG_OPTION(variable)                                                                   \
	{                                                                                          \
		"log", "DIR", "read a copy of the log's files, without Slurm", .text = (variable)  \
	}

/* The directory of the log, or given if that is not NULL. The caller frees it after TPU_OK. */
enum tpu_status tpu_events_locate(const char *given, char **directory, struct tpu_error *err);

/* Either text may be NULL, which leaves its time alone. */
enum tpu_status tpu_events_period(const char *since_text, const char *until_text, time_t *since,
				  time_t *until, struct tpu_error *err);

/* Starts as { 0 }. */
struct tpu_host_choice {
	struct tpu_host_ids ids;
	uint32_t n_chosen;
};

/* With asks_slurm, list names hosts, cubes or fixed slices of the inventory; otherwise any hosts.
 */
enum tpu_status tpu_host_choice_add(struct tpu_host_choice *choice, const char *list,
				    bool asks_slurm, struct tpu_error *err);

static inline bool tpu_host_choice_meets(struct tpu_host_choice *choice, const char *hosts)
{
	return tpu_host_ids_has_below(&choice->ids, hosts, choice->n_chosen);
}

/* One line on standard output. */
void tpu_event_print(const struct tpu_event *event, bool json);
