/*
 * Walks JSON that may be far too large to parse whole: json-c needs up to 260 times the size of
 * its text. Only the small values that are wanted are parsed.
 */
#pragma once

#include "lib/base/json.h"

#define TPU_MAX_SKIMMED_KIB 64

/* The text of one value. */
struct tpu_span {
	const char *start;
	const char *end;
};

struct tpu_skim {
	const char *rest;
	const char *end;
	bool in_object;
	bool broken;         /* the walk ended at something that is not JSON */
	struct tpu_span key; /* with its quotes */
	struct tpu_span value;
};

/* False unless text is one object or list, with its brackets closed. */
bool tpu_skim_document(const char *text, struct tpu_span *value);

/* For the members of an object, or the items of a list. Any other value has none. */
struct tpu_skim tpu_skim_start(struct tpu_span container);
bool tpu_skim_next(struct tpu_skim *skim);
bool tpu_skim_key_is(const struct tpu_skim *skim, const char *key);

/* Refuses more than TPU_MAX_SKIMMED_KIB. The caller puts *value. */
enum tpu_status tpu_skim_parse(struct tpu_span span, struct json_object **value,
			       struct tpu_error *err);
