/* Writes metrics as Prometheus text, or as JSON. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/text.h"

/* Starts as { 0 }, or with an empty JSON array in samples. */
struct tpu_exposition {
	struct tpu_text text; /* its failed flag stands for any lack of memory */
	struct json_object *samples;
	const char *family;
};

/* Names and values by turns. */
#define TPU_LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* name lacks the prefix "tpuslice_". The samples that follow belong to it. */
void tpu_expose_family(struct tpu_exposition *out, const char *name, const char *type,
		       const char *help);

/* suffix is "" but in a histogram; labels may be NULL. */
void tpu_expose(struct tpu_exposition *out, const char *suffix, const char *const *labels,
		double value);

/* A family of one sample. */
void tpu_expose_single(struct tpu_exposition *out, const char *name, const char *type,
		       const char *help, double value);
