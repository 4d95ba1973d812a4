#include "lib/fabric/pacer.h"

#include <sys/param.h>

#define BURST_MS 5000 /* reads may run this far ahead of their rate */
#define LEAST_RATE 12
#define REGAINED_PERCENT 5 /* after each minute with no refusal */
#define CLOCK_SKEW_S 5

struct tpu_pacer tpu_pacer_start(uint32_t limit)
{
	return (struct tpu_pacer){ .limit = limit, .rate = limit };
}

int64_t tpu_pacer_due_ms(const struct tpu_pacer *pacer)
{
	return pacer->paid_until_ms - BURST_MS;
}

void tpu_pacer_spend(struct tpu_pacer *pacer, int64_t now_ms)
{
	if (pacer->rate)
		pacer->paid_until_ms = MAX(pacer->paid_until_ms, now_ms) + 60000 / pacer->rate;
}

static void begin_minute(struct tpu_pacer *pacer, time_t minute)
{
	if (!pacer->rate_before_cut)
		pacer->rate =
			MIN(pacer->limit, pacer->rate + pacer->rate * REGAINED_PERCENT / 100 + 1);
	if (pacer->n_served && !pacer->rate_before_cut)
		pacer->n_served_before = pacer->n_served;
	pacer->n_served = pacer->rate_before_cut = 0;
	pacer->minute = minute;
}

void tpu_pacer_learn(struct tpu_pacer *pacer, bool refused, time_t now)
{
	if (now / 60 != pacer->minute)
		begin_minute(pacer, now / 60);
	pacer->n_served += !refused;
	/* A quota has just refilled, so a refusal before any read is served is an outage. */
	if (refused && pacer->n_served && !pacer->rate_before_cut) {
		uint32_t quota = MAX(pacer->n_served, pacer->n_served_before);

		pacer->rate_before_cut = pacer->rate;
		pacer->rate = MIN(pacer->limit, MAX(LEAST_RATE, MIN(pacer->rate, quota) / 2));
	} else if (!refused && pacer->rate_before_cut && now % 60 < 60 - CLOCK_SKEW_S) {
		/* A refusal that passes within its minute was not the quota's. */
		pacer->rate = pacer->rate_before_cut;
		pacer->rate_before_cut = 0;
	}
}
