/*
 * JSON over HTTP for the back ends: many calls side by side on reused connections, with a bearer
 * token, verified TLS, bounded replies and retries. A call may be sent more than once, so each must
 * be safe to repeat.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/fabric/token.h"

#define TPU_HTTP_LIST_BYTES (16 << 20)

struct tpu_http;

/* The strings must outlive the client. */
struct tpu_http_options {
	struct tpu_token token;
	const char *ca_file;      /* NULL for the system's authorities */
	const char *proxy;        /* NULL for that of the environment, if any */
	uint32_t background_rate; /* requests a second; 0 for no limit */
};

/* Set the first group and zero the rest. */
struct tpu_http_call {
	const char *method; /* NULL: the call is skipped */
	char *url;          /* owned */
	char *body;         /* owned; may be NULL */
	size_t max_bytes;   /* of the reply; 0 for 1 MiB */
	bool background;    /* paced by background_rate, and not retried for long */

	bool reply_lost; /* some try was sent, and neither succeeded nor was refused */
	bool limited;    /* the last try met a rate limit */
	/*
	 * TPU_OK, TPU_NOT_FOUND (404), TPU_CONFLICT (409), TPU_BAD_INPUT (any other 4xx but 401,
	 * 403 and a rate limit), TPU_TIMEOUT (at the deadline) or TPU_UNAVAILABLE.
	 */
	struct tpu_error error;
	struct json_object *reply; /* an object if the call succeeded, else NULL */
	long code;                 /* of the last reply; 0 if there was none */
};

enum tpu_status tpu_http_create(const struct tpu_http_options *options, struct tpu_http **http,
				struct tpu_error *err);
void tpu_http_destroy(struct tpu_http *http);
/* Background calls a minute: background_rate, or less once a quota has been met. */
uint32_t tpu_http_pace(const struct tpu_http *http);

/*
 * Runs every call to its end, replacing any earlier result, and returns the first error. Rate
 * limits are waited out until the deadline; other passing failures get a few more tries. err may be
 * NULL.
 */
enum tpu_status tpu_http_run(struct tpu_http *http, struct tpu_http_call *calls, size_t n_calls,
			     int64_t deadline_ms, struct tpu_error *err);

void tpu_http_call_clear(struct tpu_http_call *call);
/* Clears each call and frees the array, which may be NULL. */
void tpu_http_calls_destroy(struct tpu_http_call *calls, size_t n_calls);

/* Borrows value. Returns false to end the stream. */
typedef bool tpu_http_listener(struct json_object *value, void *context);

/*
 * GETs a reply of one JSON value a line, once, with no retry. TPU_OK if the listener or the server
 * ended it, TPU_TIMEOUT at the deadline, else as for a call.
 */
enum tpu_status tpu_http_stream(struct tpu_http *http, const char *url, tpu_http_listener *listener,
				void *context, int64_t deadline_ms, struct tpu_error *err);

/* Percent-encodes one part of a URL. The caller frees the result. */
char *tpu_http_escape(const char *text);
