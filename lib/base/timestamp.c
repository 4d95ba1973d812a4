#include "lib/base/timestamp.h"

#include <string.h>
#include <strings.h>

bool tpu_timestamp_parse(const char *text, time_t *when)
{
	struct tm fields = { 0 };
	const char *next = strptime(text, "%Y-%m-%d", &fields);
	long offset_s;
	time_t seconds;
	int day;

	if (!next || !*next || !strchr("Tt ", *next))
		return false;
	next = strptime(next + 1, "%H:%M", &fields);
	if (next && *next == ':')
		next = strptime(next, ":%S", &fields);
	if (next && *next == '.')
		next += 1 + strspn(next + 1, "0123456789");
	if (next)
		next = strcasecmp(next, "z") == 0 ? "" : strptime(next, "%z", &fields);
	if (!next || *next)
		return false;
	offset_s = fields.tm_gmtoff;
	day = fields.tm_mday;
	seconds = timegm(&fields) - offset_s;
	/* timegm carries 30 February over into March. */
	if (fields.tm_mday != day || seconds <= 0)
		return false;
	*when = seconds;
	return true;
}

struct tpu_timestamp tpu_timestamp_format(time_t when)
{
	struct tpu_timestamp timestamp = { "" };
	struct tm fields;

	if (gmtime_r(&when, &fields))
		strftime(timestamp.text, sizeof(timestamp.text), "%Y-%m-%dT%H:%M:%SZ", &fields);
	return timestamp;
}

struct tpu_timestamp tpu_timestamp_local(time_t when)
{
	struct tpu_timestamp timestamp = { "" };
	struct tm fields;

	if (localtime_r(&when, &fields))
		strftime(timestamp.text, sizeof(timestamp.text), "%Y-%m-%dT%H:%M:%S", &fields);
	return timestamp;
}
