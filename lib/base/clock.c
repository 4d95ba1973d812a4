#include "lib/base/clock.h"

#include <time.h>

int64_t tpu_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void tpu_sleep_ms(int64_t duration_ms)
{
	struct timespec duration = { duration_ms / 1000, duration_ms % 1000 * 1000000 };

	if (duration_ms > 0)
		nanosleep(&duration, NULL);
}
