/*
 * Fault traces: events with a node_id, an event_time in days and an event_type, fault_start or
 * fault_end, as a JSON list of objects or as CSV.
 */
#pragma once

#include <stdint.h>
#include <time.h>

#include "lib/base/error.h"

#define TPU_DAY_S 86400

struct tpu_outage {
	time_t start;
	time_t end; /* may equal start */
};

/*
 * Times run from 0, the start of the first event's day, to span_s. Faults of one node that overlap
 * are one outage; a fault that never ends lasts to span_s, and one that never began, from 0.
 */
struct tpu_fault_trace {
	struct tpu_outage *outages; /* node after node, each in time order */
	size_t *first_outage;       /* per node, and one more for the end */
	uint32_t n_nodes;
	time_t span_s;
};

/* The caller clears the trace after TPU_OK. */
enum tpu_status tpu_fault_trace_read(struct tpu_fault_trace *trace, const char *path,
				     struct tpu_error *err);

void tpu_fault_trace_clear(struct tpu_fault_trace *trace);
