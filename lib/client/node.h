/* Nodes as slurmctld reports them, and the changes that tpuslice makes to them. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/model/record/node.h"

/* No string is NULL. */
struct tpu_node {
	char *name;
	char *address;  /* NodeAddr */
	bool allocated; /* wholly or in part */
	bool completing;
	bool down;
	bool drained; /* or draining, or failing */
	bool not_responding;
	bool invalid; /* it registered with less than slurm.conf says, and cannot be resumed */
	bool reserved;
	bool rebooting; /* by `scontrol reboot`, which a resume would cancel */
	bool powered_down;
	bool dormant; /* not meant to be up: future, or powered down by Slurm or on its way there or
			 back */
	bool usable;  /* in service: none of down, drained, not responding, future or invalid */
	char *reason;
	time_t reason_time;
	uid_t reason_user;
	time_t slurmd_start_time;
	char *features; /* those available, separated by commas */
	char *extra;
	struct tpu_node_record record; /* from extra */
};

struct tpu_nodes {
	struct tpu_node *items; /* by name */
	size_t count;
	time_t update_time; /* slurmctld's, when it answered */
};

/* The caller clears nodes after TPU_OK. TPU_CONFLICT if PrivateData hides them. */
enum tpu_status tpu_nodes_load(struct tpu_nodes *nodes, struct tpu_error *err);
/* Gives exactly one, or TPU_NOT_FOUND. */
enum tpu_status tpu_nodes_load_one(const char *name, struct tpu_nodes *nodes,
				   struct tpu_error *err);
/* Its NodeAddr, or else its name. The caller frees it. */
char *tpu_node_address(const char *name);
/* Likewise from slurm.conf, which all can read, once PrivateData has refused a load. */
char *tpu_node_configured_address(const char *name);
/* Replaces nodes if any has changed since they were read. After an error they are as before. */
enum tpu_status tpu_nodes_refresh(struct tpu_nodes *nodes, bool *changed, struct tpu_error *err);
const struct tpu_node *tpu_nodes_find(const struct tpu_nodes *nodes, const char *name);
void tpu_nodes_clear(struct tpu_nodes *nodes);

/* These take a host list and replace any reason that the hosts had. */
enum tpu_status tpu_nodes_drain(const char *hosts, const char *reason, struct tpu_error *err);
/* Drains as well, or ReturnToService=2 would bring a host with a live slurmd back at once. */
enum tpu_status tpu_nodes_set_down(const char *hosts, const char *reason, struct tpu_error *err);
enum tpu_status tpu_nodes_resume(const char *hosts, struct tpu_error *err);
/* For hosts that are down. They stay so, with their reason, and are not responding until they
 * answer. */
enum tpu_status tpu_nodes_call(const char *hosts, struct tpu_error *err);

/* Replaces the whole field: only lib/reconcile/extra.c calls it. */
enum tpu_status tpu_nodes_set_extra(const char *hosts, const char *extra, struct tpu_error *err);
