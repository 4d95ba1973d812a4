/*
 * While the fabric is out, no job is placed on hosts that it cannot form. The mark lapses unless it
 * is renewed, so a prolog or watcher that dies pauses nothing for long.
 */
#pragma once

#include "lib/reconcile/site.h"

/* Starts as { 0 }. */
struct tpu_pause {
	int64_t since_ms;  /* the first of the failures in a row */
	int64_t marked_ms; /* 0 while the hosts are not marked */
};

/* Marks the hosts (a mask per cube) now. */
void tpu_pause_begin(const struct tpu_site *site, struct tpu_pause *pause, const uint16_t *hosts);
/*
 * Notes one more failure, and marks the hosts once failures have gone on for some
 * seconds. Returns whether it has just done so, for the first time or again.
 */
bool tpu_pause_extend(const struct tpu_site *site, struct tpu_pause *pause, const uint16_t *hosts);
/* The fabric has answered. Returns whether the hosts had been marked. */
bool tpu_pause_end(const struct tpu_site *site, struct tpu_pause *pause, const uint16_t *hosts);
