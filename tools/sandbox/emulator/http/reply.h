/* Sending a reply, whole or spoilt in the way that a fault asks for. Needs no lock. */
#pragma once

#include <microhttpd.h>

#include "tools/sandbox/emulator/http/faults.h"

/* Takes over the body, which came from malloc. */
enum MHD_Result reply_send(struct MHD_Connection *connection, int status, char *body,
			   const struct fault *fault);
