/* Each host's past faults, and the probation that they earn it. */
#pragma once

#include "lib/model/config/config.h"

/* A host that has had no fault for this long starts afresh. */
#define TPU_FAULT_MEMORY_S (7 * 86400)

/* { 0 } is a host with a clean past. */
struct tpu_past_faults {
	uint32_t count;
	time_t last_time;
	bool out;             /* a fault was seen, and the host has not been in service since */
	uint32_t probation_s; /* how long it must stay healthy to come back */
	time_t healthy_since; /* 0 while it is broken */
	time_t resume_time;   /* by this process; it is not stored */
};

/* The first fault earns no probation, unless unexplained; each further one four times more. */
void tpu_past_faults_add(struct tpu_past_faults *past_faults, const struct tpu_config *config,
			 bool unexplained, time_t now);

/* The host is back in service. Its count stays. */
void tpu_past_faults_release(struct tpu_past_faults *past_faults);

bool tpu_past_faults_equal(const struct tpu_past_faults *a, const struct tpu_past_faults *b);

/*
 * The stored form of all, which has an entry per host id. It goes by names and leaves out what is
 * forgotten by now. The caller frees the result.
 */
char *tpu_past_faults_format(const struct tpu_past_faults *all,
			     const struct tpu_inventory *inventory, time_t now);

/* Sets the entries that text names. Hosts that have left the inventory are skipped. */
enum tpu_status tpu_past_faults_parse(const char *text, const struct tpu_inventory *inventory,
				      struct tpu_past_faults *all, struct tpu_error *err);
