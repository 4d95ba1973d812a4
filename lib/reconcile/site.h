/* What the controller scripts and the watcher work with: Slurm, configuration and fabric. */
#pragma once

#include <stdio.h>

#include "lib/client/controller.h"
#include "lib/fabric/fabric.h"
#include "lib/reconcile/event.h"

struct tpu_site {
	const char *actor; /* "prolog": who writes in the event log */
	FILE *echo;        /* gets each event as well; may be NULL */
	bool echo_json;
	const char *by; /* the person who runs this command; NULL in a script or the watcher */
	const struct tpu_jobs
		*jobs; /* in which an event's user and account are found; may be NULL */
	struct tpu_controller controller;
	struct tpu_config *config; /* the one in force when the site was opened */
	struct tpu_fabric *fabric;
};

/* The caller always closes the site. */
enum tpu_status tpu_site_open(struct tpu_site *site, const char *actor, struct tpu_error *err);
void tpu_site_close(struct tpu_site *site);

/*
 * Opens a file of the state directory for writing, making it if need be. What root makes there is
 * given to SlurmUser. No one else may open it, since a reader could hold its lock. Returns -1 with
 * errno set.
 */
int tpu_site_open_file(const struct tpu_site *site, const char *name, int flags);

/* Appends the event to events.log, with the format as its detail. False if it could not be. */
bool tpu_site_record(const struct tpu_site *site, struct tpu_event event, const char *format, ...)
	TPU_PRINTF(3);

/* Shows an event that has its detail, without recording it. */
void tpu_site_echo(const struct tpu_site *site, struct tpu_event event);

/* Records a plain note; job_id is 0 for none. A line that cannot be written is lost. */
void tpu_site_log(const struct tpu_site *site, uint32_t job_id, const char *format, ...)
	TPU_PRINTF(3);
