/* BurnInProgram, for a host that is drained until it has passed. */
#pragma once

#include "lib/node/script.h"

/* Starts it unless it is running, and returns. It then resumes the host, or says why that stays
 * out. */
void tpu_burn_in_start(const struct tpu_node_script *script);
