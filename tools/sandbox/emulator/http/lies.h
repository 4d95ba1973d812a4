/* Replies that are well-formed, and wrong. */
#pragma once

#include "tools/sandbox/emulator/http/faults.h"

/* Takes over the reply, and returns what the fault makes of it. */
json_object *lie(json_object *reply, const struct fault *fault);
