#include "lib/model/record/cause.h"

#include <string.h>

#include "lib/base/text.h"

#define AS_ENTRY(identifier, name, traits) { name, traits },

static const struct {
	const char *name;
	unsigned traits;
} causes[] = { TPU_CAUSE_TABLE(AS_ENTRY) };

const char *tpu_cause_name(enum tpu_cause cause)
{
	return causes[cause].name;
}

enum tpu_cause tpu_cause_find(const char *name)
{
	for (enum tpu_cause cause = 0; cause < TPU_CAUSES; cause++)
		if (strcmp(causes[cause].name, name) == 0)
			return cause;
	return TPU_CAUSE_NONE;
}

bool tpu_cause_is(enum tpu_cause cause, enum tpu_trait trait)
{
	return causes[cause].traits & trait;
}

bool tpu_detail_is_vague(const char *detail)
{
	return tpu_starts_with(detail, TPU_SLICE_FAILED_DETAIL) ||
	       tpu_starts_with(detail, TPU_NODE_FAILED_DETAIL);
}
