#include "lib/fabric/poll.h"

#include <sys/param.h>

#include "lib/base/clock.h"

#define SHORTEST_PAUSE_MS 10
/* Half of it is lost at each start. Google's own controller polls every two seconds. */
#define LONGEST_PAUSE_MS 1000

struct tpu_poll tpu_poll_start(int64_t deadline_ms)
{
	return (struct tpu_poll){ tpu_now_ms(), deadline_ms };
}

bool tpu_poll_pause(const struct tpu_poll *poll)
{
	int64_t now_ms = tpu_now_ms();
	/* Each look costs a read of the quota, so the pauses double. */
	int64_t pause_ms = MAX(SHORTEST_PAUSE_MS, MIN(now_ms - poll->started_ms, LONGEST_PAUSE_MS));

	tpu_sleep_ms(MAX(0, MIN(pause_ms, poll->deadline_ms - now_ms)));
	return tpu_now_ms() < poll->deadline_ms;
}
