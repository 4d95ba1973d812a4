/* Wall-clock times as RFC 3339 text. */
#pragma once

#include <stdbool.h>
#include <time.h>

struct tpu_timestamp {
	char text[32];
};

/* Needs a zone and a time after 1970. Seconds may be left out; their fraction is dropped. */
bool tpu_timestamp_parse(const char *text, time_t *when);

/* In UTC: "2027-01-31T18:00:00Z". */
struct tpu_timestamp tpu_timestamp_format(time_t when);

/* As sacct shows times, in the local zone: "2027-01-31T18:00:00". */
struct tpu_timestamp tpu_timestamp_local(time_t when);
