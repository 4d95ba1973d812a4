#include "lib/model/record/tether.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"

#define PREFIX "tpuslice-head=v1:"

struct tpu_tether_text tpu_tether_format(struct tpu_tether tether)
{
	struct tpu_tether_text comment;

	snprintf(comment.text, sizeof(comment.text), PREFIX "%u:%u:%u", tether.job_id,
		 tether.restart_count, tether.pid);
	return comment;
}

bool tpu_tether_parse(const char *comment, struct tpu_tether *tether)
{
	uint32_t *fields[] = { &tether->job_id, &tether->restart_count, &tether->pid };
	struct tpu_tether_text copy;
	char *rest = copy.text;

	if (!comment || !tpu_starts_with(comment, PREFIX) ||
	    !tpu_copy(copy.text, sizeof(copy.text), comment + strlen(PREFIX)))
		return false;
	for (size_t i = 0; i < TPU_COUNT(fields); i++) {
		uint64_t number;

		if (!rest || !tpu_parse_number(strsep(&rest, ":"), UINT32_MAX, &number))
			return false;
		*fields[i] = (uint32_t)number;
	}
	return !rest;
}
