/*
 * What the watcher has worked out about pending jobs. It travels as a patch does, but one update
 * carries the notes of many jobs.
 */
#pragma once

#include "lib/model/record/claim.h"

/* How each SystemComment that tpuslice writes begins: a pending reason, or anything else. */
#define TPU_REASON_START "needs "
#define TPU_COMMENT_PREFIX "tpuslice: "
#define TPU_REASON_OUTAGE TPU_REASON_START "the fabric, which is unavailable"

/* All that is true of the job: what is left out is taken away. */
struct tpu_note {
	uint32_t job_id;
	const char *reason; /* NULL for none */
	struct tpu_claim clearing;
	struct tpu_claim
		handed; /* from an elastic head's gate; a note with hosts here says nothing else */
};

/* text may be NULL. TPU_NOT_FOUND if it holds no notes. A note lasts only for the call of take. */
enum tpu_status tpu_notes_read(const char *text, void (*take)(const struct tpu_note *note),
			       struct tpu_error *err);

/* The caller frees the result. */
char *tpu_notes_write(const struct tpu_note *notes, size_t n_notes);

bool tpu_system_comment_is_ours(const char *comment);
