/* The API under /emulator/, by which the sandbox and tests look inside and break things. */
#pragma once

#include "tools/sandbox/emulator/http/call.h"

/* A handler, for the part of the path after "/emulator/". */
json_object *control_handle(struct call *call, const char *path);
