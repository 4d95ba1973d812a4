/* One HTTP exchange: the only place that sets libcurl's options. Back ends use http.h instead. */
#pragma once

#include <curl/curl.h>

#include "lib/base/text.h"

/* Set the first group and zero the rest. The struct must not move while it is open. */
struct tpu_transfer {
	const char *method;
	const char *url;
	const char *body;    /* JSON, or NULL */
	const char *header;  /* one more, or NULL */
	const char *token;   /* or NULL. Never sent unencrypted beyond loopback */
	const char *ca_file; /* NULL for the system's authorities */
	const char
		*proxy;   /* NULL for the environment's, which never serves loopback; "" for none */
	size_t max_bytes; /* of received */

	CURL *curl;
	struct curl_slist *headers;
	char problem[CURL_ERROR_SIZE];
	bool too_long;

	struct tpu_text received;
	long code;
	int64_t retry_after_ms;
	bool sent;      /* the server may have seen the request */
	bool permanent; /* a failure that trying again will not cure */
};

enum tpu_status tpu_transfer_open(struct tpu_transfer *transfer, int64_t timeout_ms,
				  struct tpu_error *err);

/* Takes libcurl's result. TPU_OK means a whole reply, whatever its code. */
enum tpu_status tpu_transfer_finish(struct tpu_transfer *transfer, CURLcode result,
				    struct tpu_error *err);

/* Safe after a failed open. */
void tpu_transfer_close(struct tpu_transfer *transfer);
