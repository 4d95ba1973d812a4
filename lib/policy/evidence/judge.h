/*
 * Whether a host or a slice is broken. Ending a job or draining a host takes a positive report, and
 * a fabric also answers with nothing, with half, or with "not found" for what exists.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Google's own controller waits as long before it trusts what it reads after a failure. */
#define TPU_DOUBT_MS 15000
#define TPU_DOUBT_READINGS 3

/* What one reading says. */
enum tpu_word {
	TPU_SAYS_NOTHING, /* no answer, an empty one, or a value that is not known */
	TPU_SAYS_SOUND,
	TPU_SAYS_DOUBT, /* it is not found, or it alone is refused */
	TPU_SAYS_BROKEN,
};

enum tpu_judgement {
	TPU_JUDGED_UNKNOWN,
	TPU_JUDGED_SOUND,
	TPU_JUDGED_BROKEN,
};

/* The doubts since the last sound reading. Starts as { 0 }. */
struct tpu_evidence {
	uint32_t n_doubts;
	int64_t first_doubt_ms;
};

/* Adds the reading to the evidence. lost_by_slurm is a second witness: the host does not answer. */
enum tpu_judgement tpu_judge(struct tpu_evidence *evidence, enum tpu_word word, bool lost_by_slurm,
			     int64_t now_ms);
