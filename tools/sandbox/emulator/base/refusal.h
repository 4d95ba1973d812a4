/* Why a request cannot be met, in the terms of Google's error replies. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"

enum refusal_cause {
	REFUSED_INVALID,
	REFUSED_IN_USE,
	REFUSED_UNAUTHENTICATED,
	REFUSED_NOT_FOUND,
	REFUSED_EXISTS,
	REFUSED_NOT_READY,
	REFUSED_OVER_QUOTA,
};

struct refusal {
	int status;      /* HTTP; zero while nothing is refused */
	char reason[64]; /* as an error reply spells it */
	char code[64];   /* as a failed operation spells it */
	char message[384];
};

/* Returns false, so that a check can end with it. */
bool refuse(struct refusal *refusal, enum refusal_cause cause, const char *format, ...)
	TPU_PRINTF(3);
bool refuse_unknown(struct refusal *refusal, const char *collection, const char *name);
