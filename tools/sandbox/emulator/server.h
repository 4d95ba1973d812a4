/* The HTTP server: a thread per connection, so that latency and long polls hold up nobody else. */
#pragma once

#include <stdio.h>

#include "tools/sandbox/emulator/model/world.h"

struct server {
	struct world *world;
	const char *token;
	FILE *record; /* gets a line for each exchange with the Compute API; may be NULL */
	int port;     /* zero asks for any free one, and is then replaced */
	struct MHD_Daemon *daemon;
};

/* Listens on 127.0.0.1. False, with errno set, if it cannot. */
bool server_start(struct server *server);
void server_stop(struct server *server);
