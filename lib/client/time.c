#include "lib/client/time.h"

#include "lib/base/timestamp.h"

/* libslurm exports it without declaring it. */
time_t slurm_parse_time(const char *text, int past);

enum tpu_status tpu_time_parse(const char *text, bool past, time_t *when, struct tpu_error *err)
{
	/* Our own logs name the zone, which Slurm does not read. */
	if (tpu_timestamp_parse(text, when) || (*when = slurm_parse_time(text, past)) > 0)
		return TPU_OK;
	return tpu_fail(err, TPU_BAD_INPUT,
			"\"%.60s\" is no time; write now%s1hour, 03:00 or 2027-01-31T03:00", text,
			past ? "-" : "+");
}
