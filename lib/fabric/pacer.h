/*
 * The pace of background reads. It starts at the site's limit, and keeps to half of any read quota
 * that it meets, so that forming has the other half. A quota refills on the minute.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Rates are reads a minute. */
struct tpu_pacer {
	uint32_t limit; /* 0 for none: then nothing is paced */
	uint32_t rate;
	uint32_t rate_before_cut; /* 0 unless the quota has been met in this minute */
	time_t minute;
	uint32_t n_served;
	uint32_t n_served_before; /* in the last minute with no cut */
	int64_t paid_until_ms;    /* when the reads sent so far will be paid for */
};

struct tpu_pacer tpu_pacer_start(uint32_t limit);
/* When the next read may go. */
int64_t tpu_pacer_due_ms(const struct tpu_pacer *pacer);
void tpu_pacer_spend(struct tpu_pacer *pacer, int64_t now_ms);
/* A read has been served, or refused for a rate limit. now is the time of day. */
void tpu_pacer_learn(struct tpu_pacer *pacer, bool refused, time_t now);
