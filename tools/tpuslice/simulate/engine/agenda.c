#include "tools/tpuslice/simulate/engine/agenda.h"

#include <stdlib.h>

#include "lib/policy/placement/board.h"

void tpu_agenda_init(struct tpu_agenda *agenda, uint32_t n_alarms)
{
	agenda->n_alarms = n_alarms;
	agenda->tree = tpu_alloc(n_alarms, 2 * sizeof(*agenda->tree));
	for (uint32_t node = 0; node < 2 * n_alarms; node++)
		agenda->tree[node].time = TPU_FOREVER;
}

void tpu_agenda_clear(struct tpu_agenda *agenda)
{
	free(agenda->tree);
	agenda->tree = NULL;
}

void tpu_agenda_set(struct tpu_agenda *agenda, uint32_t id, time_t time)
{
	struct tpu_alarm first = { time, id };

	for (uint32_t node = agenda->n_alarms + id; node; node /= 2) {
		struct tpu_alarm sibling = agenda->tree[node ^ 1];

		agenda->tree[node] = first;
		if (sibling.time < first.time ||
		    (sibling.time == first.time && sibling.id < first.id))
			first = sibling;
	}
}
