/*
 * What the log says of attempts and of hosts, put together from lines that may come late, twice or
 * not at all. There may be millions, so times have 32 bits, and texts are the report's words.
 */
#pragma once

#include "lib/reconcile/event.h"
#include "tools/tpuslice/events/host_ids.h"
#include "tools/tpuslice/report/report.h"

struct tpu_past_attempt {
	uint32_t start;
	uint32_t ready;
	uint32_t end;
	uint32_t hung_s;
	uint32_t deformed; /* when its hosts were free again */
	uint32_t seen;     /* when a line last told of it */
	uint32_t hosts;    /* a chain of runs */
	uint32_t row;      /* whose it is; the cause is that of its end */
	uint32_t after;    /* the cause of the restart that it is */
	uint32_t next;     /* the job's next attempt, plus one */
	bool is_interrupted;
	bool is_charged; /* to a host's fault */
	bool has_all_hosts;
	bool has_formed_hosts;
};

/* A census, gap, state or fault. */
struct tpu_host_change {
	uint32_t at;
	enum tpu_event_kind kind;
	enum tpu_class class;
	uint32_t chips;
	uint32_t hosts; /* a chain of runs */
	uint32_t row;   /* for a fault, its offence */
};

struct tpu_timeline {
	struct tpu_host_ids ids;
	struct tpu_past_attempt *attempts;
	size_t n_attempts;
	struct tpu_host_change *changes;
	size_t n_changes;
	uint32_t first_census; /* its time; 0 for none */
};

/* Counts each second of each host into the report. */
void tpu_timeline_sweep(struct tpu_timeline *timeline, struct tpu_report *report);
