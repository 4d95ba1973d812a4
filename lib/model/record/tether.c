#include "lib/model/record/tether.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"

#define PLAIN "tpuslice-head=v1:"
#define WITH_WORD "tpuslice-head=v2:"

struct tpu_tether_text tpu_tether_format(struct tpu_tether tether)
{
	struct tpu_tether_text comment;

	snprintf(comment.text, sizeof(comment.text), PLAIN "%u:%u:%u", tether.job_id,
		 tether.restart_count, tether.pid);
	return comment;
}

struct tpu_tether_text tpu_tether_say(struct tpu_tether tether, const char *word)
{
	struct tpu_tether_text comment;

	snprintf(comment.text, sizeof(comment.text), WITH_WORD "%u:%u:%u:%.300s", tether.job_id,
		 tether.restart_count, tether.pid, word);
	return comment;
}

static const char *split(const char *comment, struct tpu_tether *tether)
{
	uint32_t *fields[] = { &tether->job_id, &tether->restart_count, &tether->pid };
	bool has_word = comment && tpu_starts_with(comment, WITH_WORD);
	struct tpu_tether_text copy;
	char *rest = copy.text + strlen(PLAIN);

	if (!comment || !(has_word || tpu_starts_with(comment, PLAIN)) ||
	    !tpu_copy(copy.text, sizeof(copy.text), comment))
		return NULL;
	for (size_t i = 0; i < TPU_COUNT(fields); i++) {
		uint64_t number;

		if (!rest || !tpu_parse_number(strsep(&rest, ":"), UINT32_MAX, &number))
			return NULL;
		*fields[i] = (uint32_t)number;
	}
	if (has_word)
		return rest && *rest ? comment + (rest - copy.text) : NULL;
	return rest ? NULL : "";
}

bool tpu_tether_parse(const char *comment, struct tpu_tether *tether)
{
	return split(comment, tether);
}

const char *tpu_tether_word(const char *comment, struct tpu_tether head)
{
	struct tpu_tether found;
	const char *word = split(comment, &found);

	return word && found.job_id == head.job_id && found.restart_count == head.restart_count &&
			       found.pid == head.pid
		       ? word
		       : NULL;
}
