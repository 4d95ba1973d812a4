/*
 * The node record: what placement must know of the fabric, as versioned JSON under the key
 * "tpuslice" in a node's Extra, beside whatever the site keeps there.
 */
#pragma once

#include <time.h>

#include "lib/model/record/owner.h"
#include "lib/model/shape/shape.h"

/* How the reason of every drain by tpuslice begins. */
#define TPU_DRAIN_PREFIX "tpuslice:"

/* A slice that has outlived its job. until is 0 for none. */
struct tpu_warm_slice {
	struct tpu_owner_tag name;
	struct tpu_shape shape;
	time_t until;
};

/* A host that nothing has pointed to for this long has a clean record again. */
#define TPU_STRIKE_MEMORY_S (7 * 86400)

/* A drain that an admin has ordered for later. time is 0 for none. */
struct tpu_planned_drain {
	time_t time;
	bool moves; /* the jobs that run then */
	char note[161];
};

/* A plain value; { 0 } is a host with nothing to report. */
struct tpu_node_record {
	bool degraded;          /* its cube's optical links are rerouted */
	bool foreign;           /* it is in a slice that this cluster did not form */
	time_t end_time;        /* announced maintenance begins; 0 for none */
	uint8_t unfit_from;     /* slices of this many hosts or more cannot use it; 0 for none */
	time_t paused_until;    /* the fabric is out, and forms nothing here */
	time_t deforming_until; /* at the latest; its job has gone on to restart elsewhere */
	/* An epilog's word on the job that ended at that time, since no update reaches the job. */
	time_t freed;  /* its slices are gone, though the epilog stays for FaultGrace */
	time_t blamed; /* its hardware was broken, and it may not be requeued */
	struct tpu_warm_slice warm;
	struct tpu_planned_drain drain;
	uint8_t strikes; /* crashes, hangs, moves and failed checks that pointed to it */
	time_t last_strike;
};

/* extra may be NULL. Anything but a readable record gives { 0 }. */
struct tpu_node_record tpu_node_record_read(const char *extra);

/* As tpu_job_record_write. An empty record leaves no trace. */
char *tpu_node_record_write(const char *extra, const struct tpu_node_record *record);

static inline uint8_t tpu_node_strikes(const struct tpu_node_record *record, time_t now)
{
	return now < record->last_strike + TPU_STRIKE_MEMORY_S ? record->strikes : 0;
}
