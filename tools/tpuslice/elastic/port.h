/* TCP ports of the head's own node. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool tpu_port_is_taken(const char *address, uint32_t port);
bool tpu_port_answers(const char *address, uint32_t port);
