#include "tools/sandbox/emulator/http/call.h"

#include <stdio.h>
#include <string.h>

static bool matches(const char *pattern, const char *path, struct call *call)
{
	int n_names = 0;

	for (; *pattern; pattern++) {
		size_t length = strcspn(path, "/");

		if (*pattern == '*' && length > 0 && length < NAME_SIZE) {
			snprintf(call->names[n_names++], NAME_SIZE, "%.*s", (int)length, path);
			path += length;
		} else if (*pattern == '*' || *pattern != *path++) {
			return false;
		}
	}
	return *path == '\0';
}

const struct route *route_match(const struct route *routes, const char *path, struct call *call)
{
	for (const struct route *route = routes; route->method; route++)
		if (strcmp(route->method, call->method) == 0 && matches(route->pattern, path, call))
			return route;
	return NULL;
}

const char *after_prefix(const char *string, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(string, prefix, length) == 0 ? string + length : NULL;
}
