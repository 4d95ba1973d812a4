#include "tools/sandbox/emulator/base/refusal.h"

#include <stdarg.h>
#include <stdio.h>

static const struct refusal causes[] = {
	[REFUSED_INVALID] = { 400, "invalid", "INVALID_FIELD_VALUE", "" },
	[REFUSED_IN_USE] = { 400, "resourceInUseByAnotherResource",
			     "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", "" },
	[REFUSED_UNAUTHENTICATED] = { 401, "authError", "UNAUTHENTICATED", "" },
	[REFUSED_NOT_FOUND] = { 404, "notFound", "RESOURCE_NOT_FOUND", "" },
	[REFUSED_EXISTS] = { 409, "alreadyExists", "RESOURCE_ALREADY_EXISTS", "" },
	[REFUSED_NOT_READY] = { 412, "conditionNotMet", "CONDITION_NOT_MET", "" },
	[REFUSED_OVER_QUOTA] = { 403, "rateLimitExceeded", "RATE_LIMIT_EXCEEDED", "" },
};

bool refuse(struct refusal *refusal, enum refusal_cause cause, const char *format, ...)
{
	va_list args;

	*refusal = causes[cause];
	va_start(args, format);
	vsnprintf(refusal->message, sizeof(refusal->message), format, args);
	va_end(args);
	return false;
}

bool refuse_unknown(struct refusal *refusal, const char *collection, const char *name)
{
	return refuse(refusal, REFUSED_NOT_FOUND, "The resource '%s/%s' was not found", collection,
		      name);
}
