#include "lib/reconcile/pause.h"

#include "lib/base/clock.h"
#include "lib/reconcile/extra.h"

#define BLIP_MS 3000
#define LEASE_S 60
#define RENEWAL_MS 15000

static void set_pause(struct tpu_node_record *record, const void *until)
{
	record->paused_until = *(const time_t *)until;
}

void tpu_pause_begin(const struct tpu_site *site, struct tpu_pause *pause, const uint16_t *hosts)
{
	pause->marked_ms = tpu_now_ms();
	tpu_extra_edit(site, hosts, set_pause, &(time_t){ time(NULL) + LEASE_S }, NULL);
}

bool tpu_pause_extend(const struct tpu_site *site, struct tpu_pause *pause, const uint16_t *hosts)
{
	int64_t now_ms = tpu_now_ms();

	if (!pause->since_ms)
		pause->since_ms = now_ms;
	if (now_ms - pause->since_ms < BLIP_MS ||
	    (pause->marked_ms && now_ms - pause->marked_ms < RENEWAL_MS))
		return false;
	tpu_pause_begin(site, pause, hosts);
	return true;
}

bool tpu_pause_end(const struct tpu_site *site, struct tpu_pause *pause, const uint16_t *hosts)
{
	bool was_marked = pause->marked_ms;

	if (was_marked)
		tpu_extra_edit(site, hosts, set_pause, &(time_t){ 0 }, NULL);
	*pause = (struct tpu_pause){ 0 };
	return was_marked;
}
