/*
 * Adds to the event log what slurmctld and the hosts did, as Slurm's records show it. What has been
 * told already is read back from the log, so a watcher that restarts repeats nothing.
 */
#pragma once

#include "lib/base/index.h"
#include "tools/tpuslice/report/class.h"
#include "tools/tpuslice/watch/watcher.h"

struct tpu_recorded_host {
	enum tpu_class class;
	char cause[32];
	uint32_t job;
	bool unfit;
	bool is_stale; /* its fault has been told, and its class has not */
};

struct tpu_recorder {
	struct tpu_recorded_host *hosts; /* by id */
	struct tpu_index told;           /* of jobs that Slurm still has */
	size_t n_open;                   /* attempts with no end */
	time_t horizon; /* what is older was told in files that were not read back */
	time_t watched; /* until then */
	bool is_in_gap;
	time_t census_due;
	int64_t due_ms;
};

/* record_jobs.c */

void tpu_recall_job(struct tpu_recorder *recorder, const struct tpu_event *event);
/* Brings the census forward if an attempt has vanished without an end. */
void tpu_record_jobs(struct tpu_watcher *watcher, time_t now);
/* For a census: every attempt that has no end. False if the log could not be written. */
bool tpu_record_running(struct tpu_watcher *watcher);

/* record_hosts.c */

void tpu_recall_hosts(struct tpu_watcher *watcher, const struct tpu_event *event);
/* The hosts that have changed; with is_census, all. False if the log could not be written. */
bool tpu_record_hosts(struct tpu_watcher *watcher, const struct tpu_snapshot *snapshot,
		      bool is_census);
