/* A record of this process's exchanges with the fabric, a JSON line each, without credentials. */
#pragma once

#include "lib/fabric/transfer.h"

/* From now on they are appended to fd, unless it is -1. actor must last. */
void tpu_exchanges_record(int fd, const char *actor);

/* For an exchange that has ended. */
void tpu_exchanges_add(const struct tpu_transfer *transfer, CURLcode result);
/* For each whole line that a stream has received. */
void tpu_exchanges_add_lines(const struct tpu_transfer *transfer);
