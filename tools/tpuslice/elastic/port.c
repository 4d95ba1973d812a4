#include "tools/tpuslice/elastic/port.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#define CONNECT_TIMEOUT_S 2

static bool try_bind(int fd, const struct addrinfo *place)
{
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	return bind(fd, place->ai_addr, place->ai_addrlen) != 0 && errno == EADDRINUSE;
}

static bool try_connect(int fd, const struct addrinfo *place)
{
	struct timeval timeout = { .tv_sec = CONNECT_TIMEOUT_S };

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	return connect(fd, place->ai_addr, place->ai_addrlen) == 0;
}

static bool holds_anywhere(const char *address, uint32_t port,
			   bool (*holds)(int fd, const struct addrinfo *place))
{
	char service[sizeof("4294967295")];
	struct addrinfo *places;
	bool found = false;

	snprintf(service, sizeof(service), "%u", port);
	if (getaddrinfo(address, service, &(struct addrinfo){ .ai_socktype = SOCK_STREAM },
			&places))
		return false;
	for (const struct addrinfo *place = places; place && !found; place = place->ai_next) {
		int fd = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

		if (fd < 0)
			continue;
		found = holds(fd, place);
		close(fd);
	}
	freeaddrinfo(places);
	return found;
}

bool tpu_port_is_taken(const char *address, uint32_t port)
{
	return holds_anywhere(address, port, try_bind);
}

bool tpu_port_answers(const char *address, uint32_t port)
{
	return holds_anywhere(address, port, try_connect);
}
