/* What the wrappers in this folder share. */
#pragma once

#include "lib/base/error.h"
#include "lib/client/compat.h"

/*
 * Turns the result of a libslurm call into "cannot WHAT: cause". An unknown node and an ended job
 * give TPU_NOT_FOUND, a refusal that may pass TPU_NOT_NOW, all else TPU_IO.
 */
enum tpu_status tpu_rpc_status(int result, struct tpu_error *err, const char *what, ...)
	TPU_PRINTF(3);

/* Whether a read is to be sent again, because slurmctld died while answering. *n_tries starts as 0.
 */
bool tpu_rpc_was_cut_off(int result, int *n_tries);

/* The result of a load, with "no change since that time" counted as a success. */
int tpu_rpc_unless_unchanged(int result);

/* A copy of text, or of "" for NULL. */
char *tpu_rpc_copy(const char *text);
