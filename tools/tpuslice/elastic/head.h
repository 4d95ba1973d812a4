/*
 * The head: the process that submits the slices, replaces them, publishes who they are and runs the
 * user's command. While slurmctld does not answer, it goes on with the slices that it knows.
 */
#pragma once

#include <signal.h>

#include "tools/tpuslice/elastic/child.h"
#include "tools/tpuslice/elastic/fences.h"
#include "tools/tpuslice/elastic/gang.h"
#include "tools/tpuslice/elastic/guardian.h"
#include "tools/tpuslice/elastic/readiness.h"
#include "tools/tpuslice/elastic/submit.h"
#include "tools/tpuslice/elastic/time_limit.h"

#define TPU_MEMBERS_VARIABLE "TPUSLICE_MEMBERS"
#define TPU_MAX_SERVICES 2

struct tpu_head {
	struct tpu_job job;
	struct tpu_job trial; /* what slurmctld makes of a slice */
	char address[256];
	struct tpu_slice_order order;
	struct tpu_roster roster;
	struct tpu_gang gang;
	struct tpu_time_limit time_limit;
	struct tpu_readiness readiness;
	struct tpu_guardian guardian;
	struct tpu_fences fences;
	struct tpu_child command;
	struct tpu_child services[TPU_MAX_SERVICES];
	size_t n_services;
	sigset_t signals;    /* blocked, and taken between rounds */
	bool told_to_end;    /* the command has had its SIGTERM */
	bool is_out_of_time; /* and that was for the time limit */
	bool job_has_ended;
	bool is_tracked_by_group; /* by Slurm, whose signals then miss a command that leaves it */
	char *members_file;
	char *published;          /* what that file holds */
	struct tpu_error trouble; /* of the last round; said once */
};

/* Whether this process is on a node of a job, and so is the head instead of submitting one. */
bool tpu_head_is_here(void);

/* Where the head of that job keeps its membership unless told otherwise. The caller frees it. */
char *tpu_head_members_file(const struct tpu_job *job);

/* own_file, if not NULL, is claimed now and removed at the end. Close head even on failure. */
enum tpu_status tpu_head_open(struct tpu_head *head, const struct tpu_elastic_options *options,
			      const char *own_file, struct tpu_error *err);

/* For the slices that are submitted from now on. */
void tpu_head_export_range(const struct tpu_head *head);

/* Writes the membership file, if it has changed. */
enum tpu_status tpu_head_publish(struct tpu_head *head, struct tpu_error *err);

/* Runs a shell script, and returns once it listens on the port. If it ever ends, the head fails. */
enum tpu_status tpu_head_serve(struct tpu_head *head, const char *name, char *script, uint32_t port,
			       struct tpu_error *err);

/* Submits the slices, and returns once the minimum run. worker must last as long as the head. */
enum tpu_status tpu_head_gather(struct tpu_head *head, const char *worker, struct tpu_error *err);

/* Keeps the slices until the command ends or, with none, until no slice is left to run. */
enum tpu_status tpu_head_work(struct tpu_head *head, struct tpu_error *err);

/* Reports err unless status is TPU_OK, and ends all that was started. Returns the exit status. */
int tpu_head_close(struct tpu_head *head, enum tpu_status status, const struct tpu_error *err);
