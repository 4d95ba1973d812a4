/* Waiting for a fabric: quick while it may be instant, then ever slower. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tpu_poll {
	int64_t started_ms;
	int64_t deadline_ms;
};

struct tpu_poll tpu_poll_start(int64_t deadline_ms);

/* Sleeps until the next look is due. False if that would be past the deadline. */
bool tpu_poll_pause(const struct tpu_poll *poll);
