/* Each host's past faults, and the probation that they earn it. */
#pragma once

#include "lib/config/config.h"

/* A host that has had no fault for this long starts afresh. */
#define TPU_OFFENCE_MEMORY_S (7 * 86400)

/* { 0 } is a host with a clean past. */
struct tpu_offences {
	uint32_t count;
	time_t last_time;
	bool out;             /* a fault was seen, and the host has not been in service since */
	uint32_t probation_s; /* how long it must stay healthy to come back */
	time_t healthy_since; /* 0 while it is broken */
};

/* The first offence earns no probation, unless unexplained; each further one four times more. */
void tpu_offences_add(struct tpu_offences *offences, const struct tpu_config *config,
		      bool unexplained, time_t now);

/* The host is back in service. Its count stays. */
void tpu_offences_release(struct tpu_offences *offences);

bool tpu_offences_equal(const struct tpu_offences *a, const struct tpu_offences *b);

/*
 * The stored form of all, which has an entry per host id. It goes by names and leaves out what is
 * forgotten by now. The caller frees the result, which is NULL when out of memory.
 */
char *tpu_offences_format(const struct tpu_offences *all, const struct tpu_inventory *inventory,
			  time_t now);

/* Sets the entries that text names. Hosts that have left the inventory are skipped. */
enum tpu_status tpu_offences_parse(const char *text, const struct tpu_inventory *inventory,
				   struct tpu_offences *all, struct tpu_error *err);
