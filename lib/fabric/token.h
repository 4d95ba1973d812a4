/* Bearer tokens from a file, a command or a metadata server. No error ever quotes one. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

/*
 * Set one source, which must outlive the token, and zero the rest. Each gives a bare token or
 * {"access_token":..., "expires_in":...}.
 */
struct tpu_token {
	const char *file;
	const char *command; /* for /bin/sh */
	const char *url;

	const char *proxy; /* the command's https_proxy; may be NULL */

	char *value;
	int64_t refresh_ms;
	int64_t expiry_ms;
};

/* Makes value current. If the source fails, a token that has not yet expired is kept. */
enum tpu_status tpu_token_refresh(struct tpu_token *token, int64_t deadline_ms,
				  struct tpu_error *err);

/* Wipes and frees value; the next refresh asks the source again. */
void tpu_token_forget(struct tpu_token *token);
