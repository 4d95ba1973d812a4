#include "tools/sandbox/emulator/http/reply.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	BLOCK_BYTES = 64 << 10,
	OVERSIZED_BYTES = 256 << 20,
	DRIP_MS = 100,
};

static ssize_t read_half(void *body, uint64_t position, char *buffer, size_t room)
{
	size_t left = strlen(body) / 2 - position;
	size_t length = left < room ? left : room;

	memcpy(buffer, (char *)body + position, length);
	return length ? (ssize_t)length : MHD_CONTENT_READER_END_WITH_ERROR;
}

/* Blanks after a JSON value are legal, so the size alone is at fault. */
static ssize_t read_padded(void *body, uint64_t position, char *buffer, size_t room)
{
	size_t length = strlen(body);

	if (position >= OVERSIZED_BYTES)
		return MHD_CONTENT_READER_END_OF_STREAM;
	memset(buffer, ' ', room);
	if (position < length)
		memcpy(buffer, (char *)body + position,
		       length - position < room ? length - position : room);
	return (ssize_t)room;
}

/* Keeps the connection busy enough that only a deadline on the whole transfer ends it. */
static ssize_t read_forever(void *body, uint64_t position, char *buffer, size_t room)
{
	(void)body;
	(void)position;
	(void)room;
	poll(NULL, 0, DRIP_MS);
	*buffer = ' ';
	return 1;
}

static struct MHD_Response *create_response(char *body, enum fault_kind kind)
{
	size_t length = strlen(body);

	switch (kind) {
	case FAULT_TRUNCATED:
		return MHD_create_response_from_callback(length, BLOCK_BYTES, read_half, body,
							 free);
	case FAULT_OVERSIZED:
		return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_padded,
							 body, free);
	case FAULT_ENDLESS:
		return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES,
							 read_forever, body, free);
	case FAULT_GARBLED:
		for (size_t i = 1; i < length; i += 3)
			body[i] = (char)~body[i];
		break;
	default:
		break;
	}
	return MHD_create_response_from_buffer(length, body, MHD_RESPMEM_MUST_FREE);
}

enum MHD_Result reply_send(struct MHD_Connection *connection, int status, char *body,
			   const struct fault *fault)
{
	struct MHD_Response *response = NULL;
	enum MHD_Result result;
	char seconds[16];

	if (body && fault->kind != FAULT_LOST_REPLY)
		response = create_response(body, fault->kind);
	if (!response) {
		free(body);
		return MHD_NO; /* closes the connection */
	}
	MHD_add_response_header(response, "Content-Type", "application/json; charset=UTF-8");
	if (fault->retry_after_seconds > 0) {
		snprintf(seconds, sizeof(seconds), "%d", fault->retry_after_seconds);
		MHD_add_response_header(response, "Retry-After", seconds);
	}
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}
