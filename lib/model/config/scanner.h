/*
 * The syntax that tpuslice.conf shares with slurm.conf: statements of Key=Value pairs, one to a
 * line, with quotes, # comments and backslash continuation.
 */
#pragma once

#include "lib/base/text.h"

#define TPU_MAX_PAIRS 64 /* in one statement */
#define TPU_INCLUDE_KEY "Include"

struct tpu_pair {
	char key[48];
	struct tpu_text value; /* never empty */
};

/* Starts as { 0 }, may be used again and again, and is cleared at the end. */
struct tpu_statement {
	struct tpu_pair pairs[TPU_MAX_PAIRS];
	size_t n_pairs;
	uint32_t line; /* where it begins */
};

struct tpu_scanner {
	const char *next; /* start it at the text */
	uint32_t line;    /* and this at 1; after an error, the line at fault */
};

/* Reads the next statement, which has no pairs at the end of the text. "Include X" is one pair. */
enum tpu_status tpu_scanner_next(struct tpu_scanner *scanner, struct tpu_statement *statement,
				 struct tpu_error *err);

/* Appends one line that scans back to the same pairs. */
void tpu_statement_format(const struct tpu_statement *statement, struct tpu_text *text);

void tpu_statement_clear(struct tpu_statement *statement);
