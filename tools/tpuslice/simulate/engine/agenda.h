/* A fixed number of alarms and which of them is next; a tournament tree. Ties go to the lowest. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct tpu_alarm {
	time_t time;
	uint32_t id;
};

struct tpu_agenda {
	struct tpu_alarm *tree;
	uint32_t n_alarms;
};

/* Every alarm starts at TPU_FOREVER. */
void tpu_agenda_init(struct tpu_agenda *agenda, uint32_t n_alarms);
void tpu_agenda_clear(struct tpu_agenda *agenda);

void tpu_agenda_set(struct tpu_agenda *agenda, uint32_t id, time_t time);

static inline struct tpu_alarm tpu_agenda_next(const struct tpu_agenda *agenda)
{
	return agenda->tree[1];
}
