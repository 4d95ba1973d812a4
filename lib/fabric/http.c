#include "lib/fabric/http.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/random.h"
#include "lib/fabric/exchanges.h"
#include "lib/fabric/pacer.h"
#include "lib/fabric/reply.h"
#include "lib/fabric/transfer.h"
#include "lib/model/config/trust.h"

#define MAX_IN_FLIGHT 144 /* a whole pod at once */
#define DEFAULT_REPLY_BYTES (1 << 20)
#define STREAM_BUFFER_BYTES (4 << 20)
#define TRY_TIMEOUT_MS 30000
#define MAX_TRIES 5
#define MAX_BACKGROUND_TRIES 3
#define FIRST_BACKOFF_MS 200
#define MAX_DOUBLINGS 6
#define LONGEST_WAIT_MS 1000

struct tpu_http {
	struct tpu_http_options options;
	CURLM *multi;
	struct tpu_random jitter;
	int64_t paused_until_ms; /* by Retry-After: the quota is shared, so it binds every call */
	struct tpu_pacer pacer;
	unsigned token_serial;
};

/* A call on its way through its tries. */
struct request {
	struct tpu_http_call *call;
	struct tpu_transfer transfer; /* curl is set while a try is in flight */
	int64_t due_ms;
	unsigned n_tries;
	unsigned n_failures; /* other than rate limits */
	unsigned token_serial;
	bool token_renewed;
	bool done;
};

struct batch {
	struct tpu_http *http;
	struct request *requests;
	size_t n_requests;
	size_t n_left;
	size_t n_in_flight;
	int64_t deadline_ms;
	struct tpu_error token_error; /* so that a broken source is not asked once per call */
};

enum tpu_status tpu_http_create(const struct tpu_http_options *options, struct tpu_http **http,
				struct tpu_error *err)
{
	*http = NULL;
	/* Whoever chooses the authorities can be handed the token. */
	if (options->ca_file && tpu_trust_file(options->ca_file, err) == TPU_BAD_INPUT)
		return TPU_BAD_INPUT;
	*http = tpu_alloc(1, sizeof(**http));
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK ||
	    !((*http)->multi = curl_multi_init())) {
		free(*http);
		*http = NULL;
		return tpu_fail(err, TPU_IO, "cannot start libcurl");
	}
	(*http)->options = *options;
	(*http)->pacer = tpu_pacer_start(60 * options->background_rate);
	(*http)->jitter.state = (uint64_t)getpid() << 32 ^ (uint64_t)tpu_now_ms();
	curl_multi_setopt((*http)->multi, CURLMOPT_MAXCONNECTS, (long)MAX_IN_FLIGHT);
	return TPU_OK;
}

void tpu_http_destroy(struct tpu_http *http)
{
	if (!http)
		return;
	curl_multi_cleanup(http->multi);
	curl_global_cleanup();
	tpu_token_forget(&http->options.token);
	free(http);
}

uint32_t tpu_http_pace(const struct tpu_http *http)
{
	return http->pacer.rate;
}

static enum tpu_status launch(struct tpu_http *http, struct tpu_transfer *transfer,
			      int64_t timeout_ms, struct tpu_error *err)
{
	enum tpu_status status;

	transfer->token = http->options.token.value;
	transfer->ca_file = http->options.ca_file;
	transfer->proxy = http->options.proxy;
	status = tpu_transfer_open(transfer, timeout_ms, err);
	if (status == TPU_OK && curl_multi_add_handle(http->multi, transfer->curl) != CURLM_OK)
		tpu_out_of_memory();
	if (status != TPU_OK)
		tpu_transfer_close(transfer);
	return status;
}

static void retire(struct tpu_http *http, struct tpu_transfer *transfer)
{
	curl_multi_remove_handle(http->multi, transfer->curl);
	tpu_transfer_close(transfer);
}

static enum tpu_status judge(const struct tpu_http *http, struct tpu_transfer *transfer,
			     struct json_object **reply, struct tpu_error *err)
{
	const char *body = tpu_text_peek(&transfer->received);
	size_t max_objects =
		transfer->max_bytes > DEFAULT_REPLY_BYTES ? TPU_LIST_OBJECTS : TPU_RESOURCE_OBJECTS;

	if (tpu_reply_check_size(body, transfer->received.length, max_objects, err) != TPU_OK) {
		transfer->permanent = true;
		return err->code;
	}
	return tpu_reply_parse(transfer->code, body, transfer->received.length,
			       http->options.token.value, reply, err);
}

/* Names the resource by the end of its path, which leaves room for the cause. */
static enum tpu_status name_request(const char *method, const char *url, struct tpu_error *err)
{
	const char *end = url + strcspn(url, "?");
	const char *start = end;

	for (int n_slashes = 0; start > url && n_slashes < 2; start--)
		n_slashes += start[-1] == '/';
	return tpu_error_prefix(err, "%s %.*s", method, (int)(end - start), start);
}

static void conclude(struct batch *batch, struct request *request)
{
	struct tpu_http_call *call = request->call;

	call->limited = call->error.code == TPU_NOT_NOW;
	if (call->limited || call->error.code == TPU_IO ||
	    (call->error.code == TPU_TIMEOUT && request->n_failures == MAX_TRIES))
		call->error.code = TPU_UNAVAILABLE;
	if (call->error.code != TPU_OK && call->url)
		name_request(call->method, call->url, &call->error);
	request->done = true;
	batch->n_left--;
}

static void start_try(struct batch *batch, struct request *request)
{
	struct tpu_http *http = batch->http;
	struct tpu_http_call *call = request->call;
	enum tpu_status status = batch->token_error.code;
	struct tpu_error token_error;

	if (status == TPU_OK &&
	    (status = tpu_token_refresh(&http->options.token, batch->deadline_ms, &token_error)))
		batch->token_error = token_error;
	request->transfer = (struct tpu_transfer){
		.method = call->method,
		.url = call->url,
		.body = call->body,
		.max_bytes = call->max_bytes ? call->max_bytes : DEFAULT_REPLY_BYTES,
	};
	if (status != TPU_OK)
		call->error = batch->token_error;
	else
		status = launch(http, &request->transfer,
				MIN(batch->deadline_ms - tpu_now_ms(), TRY_TIMEOUT_MS),
				&call->error);
	if (status != TPU_OK) {
		conclude(batch, request);
		return;
	}
	curl_easy_setopt(request->transfer.curl, CURLOPT_PRIVATE, request);
	request->token_serial = http->token_serial;
	request->n_tries++;
	batch->n_in_flight++;
	if (call->background)
		tpu_pacer_spend(&http->pacer, tpu_now_ms());
}

/* Returns when the next waiting call is due. */
static int64_t start_due_tries(struct batch *batch)
{
	const struct tpu_http *http = batch->http;
	int64_t next_ms = INT64_MAX;

	for (size_t i = 0; i < batch->n_requests && batch->n_in_flight < MAX_IN_FLIGHT; i++) {
		struct request *request = &batch->requests[i];
		int64_t now_ms, due_ms = MAX(request->due_ms, http->paused_until_ms);

		if (request->done || request->transfer.curl)
			continue;
		now_ms = tpu_now_ms();
		if (request->call->background)
			due_ms = MAX(due_ms, tpu_pacer_due_ms(&http->pacer));
		if (MAX(due_ms, now_ms) >= batch->deadline_ms) {
			if (!request->n_tries && now_ms < batch->deadline_ms)
				tpu_error_set(&request->call->error, TPU_NOT_NOW,
					      "held back by a rate limit");
			else if (!request->n_tries)
				tpu_error_set(&request->call->error, TPU_TIMEOUT,
					      "no time is left");
			conclude(batch, request);
		} else if (due_ms <= now_ms) {
			start_try(batch, request);
		} else {
			next_ms = MIN(next_ms, due_ms);
		}
	}
	return next_ms;
}

/* A token can be revoked or replaced before its time. One new token serves the whole batch. */
static bool renew_token(struct tpu_http *http, struct request *request)
{
	if (request->token_renewed)
		return false;
	request->token_renewed = true;
	if (request->token_serial == http->token_serial) {
		tpu_token_forget(&http->options.token);
		http->token_serial++;
	}
	return true;
}

static bool schedule_retry(struct tpu_http *http, struct request *request)
{
	const struct tpu_transfer *transfer = &request->transfer;
	bool limited = request->call->error.code == TPU_NOT_NOW;
	bool refused = transfer->code >= 300 && transfer->code < 500 && transfer->code != 408;
	uint32_t backoff_ms = FIRST_BACKOFF_MS << MIN(request->n_tries - 1, MAX_DOUBLINGS);

	if (transfer->code == 401)
		return renew_token(http, request);
	if (transfer->permanent || (refused && !limited))
		return false;
	if (transfer->retry_after_ms)
		http->paused_until_ms =
			MAX(http->paused_until_ms, tpu_now_ms() + transfer->retry_after_ms);
	request->n_failures += !limited;
	request->due_ms = MAX(tpu_now_ms(), http->paused_until_ms) + backoff_ms / 2 +
			  tpu_random_below(&http->jitter, backoff_ms / 2);
	if (request->call->background)
		return request->n_tries < MAX_BACKGROUND_TRIES;
	return request->n_failures < MAX_TRIES;
}

static void end_try(struct batch *batch, struct request *request, CURLcode result)
{
	struct tpu_transfer *transfer = &request->transfer;
	struct tpu_http_call *call = request->call;
	enum tpu_status status = tpu_transfer_finish(transfer, result, &call->error);

	if (status == TPU_OK)
		status = judge(batch->http, transfer, &call->reply, &call->error);
	call->code = transfer->code;
	if (call->background && (status == TPU_OK || status == TPU_NOT_NOW))
		tpu_pacer_learn(&batch->http->pacer, status == TPU_NOT_NOW, time(NULL));
	if (status == TPU_OK)
		call->error = (struct tpu_error){ 0 };
	else if (transfer->sent && transfer->code < 300)
		call->reply_lost = true;
	if (status == TPU_OK || !schedule_retry(batch->http, request))
		conclude(batch, request);
	retire(batch->http, transfer);
	batch->n_in_flight--;
}

/* Whether any try ended. */
static bool drive(struct batch *batch)
{
	bool any_ended = false;
	CURLMsg *message;
	int n_ignored;

	curl_multi_perform(batch->http->multi, &n_ignored);
	while ((message = curl_multi_info_read(batch->http->multi, &n_ignored))) {
		void *request = NULL;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&request);
		end_try(batch, request, message->data.result);
		any_ended = true;
	}
	return any_ended;
}

static void reset_result(struct tpu_http_call *call)
{
	json_object_put(call->reply);
	call->reply = NULL;
	call->error = (struct tpu_error){ 0 };
	call->code = 0;
	call->reply_lost = false;
}

enum tpu_status tpu_http_run(struct tpu_http *http, struct tpu_http_call *calls, size_t n_calls,
			     int64_t deadline_ms, struct tpu_error *err)
{
	struct batch batch = { .http = http, .deadline_ms = deadline_ms };

	batch.requests = tpu_alloc(n_calls + 1, sizeof(*batch.requests));
	for (size_t i = 0; i < n_calls; i++) {
		if (!calls[i].method)
			continue;
		reset_result(&calls[i]);
		batch.requests[batch.n_requests++].call = &calls[i];
	}
	for (batch.n_left = batch.n_requests; batch.n_left;) {
		int64_t next_ms = start_due_tries(&batch);

		if (!drive(&batch) && batch.n_left)
			curl_multi_poll(http->multi, NULL, 0,
					MAX(0, MIN(next_ms - tpu_now_ms(), LONGEST_WAIT_MS)), NULL);
	}
	free(batch.requests);
	for (size_t i = 0; i < n_calls; i++)
		if (calls[i].method && calls[i].error.code != TPU_OK)
			return tpu_fail(err, calls[i].error.code, "%s", calls[i].error.text);
	return TPU_OK;
}

void tpu_http_call_clear(struct tpu_http_call *call)
{
	free(call->url);
	free(call->body);
	json_object_put(call->reply);
	*call = (struct tpu_http_call){ 0 };
}

void tpu_http_calls_destroy(struct tpu_http_call *calls, size_t n_calls)
{
	for (size_t i = 0; calls && i < n_calls; i++)
		tpu_http_call_clear(&calls[i]);
	free(calls);
}

/* Hands over the whole lines and keeps the rest. *wanted turns false when the listener is done. */
static enum tpu_status deliver_lines(struct tpu_text *received, tpu_http_listener *listener,
				     void *context, bool *wanted, struct tpu_error *err)
{
	char *line = received->data, *end;

	if (!line)
		return TPU_OK;
	for (; *wanted && (end = strchr(line, '\n')); line = end + 1) {
		struct json_object *value;

		if (end == line)
			continue;
		if (tpu_reply_check_size(line, end - line, TPU_LIST_OBJECTS, err) != TPU_OK ||
		    tpu_reply_parse(200, line, end - line, NULL, &value, err) != TPU_OK)
			return err->code;
		*wanted = listener(value, context);
		json_object_put(value);
	}
	received->length -= line - received->data;
	memmove(received->data, line, received->length + 1);
	return TPU_OK;
}

static enum tpu_status end_stream(struct tpu_http *http, struct tpu_transfer *transfer,
				  CURLcode result, struct tpu_error *err)
{
	enum tpu_status status = tpu_transfer_finish(transfer, result, err);
	struct json_object *none = NULL;

	if (status == TPU_OK && transfer->code / 100 != 2)
		status = judge(http, transfer, &none, err);
	else if (status == TPU_OK && transfer->received.length)
		status = tpu_fail(err, TPU_IO, "the reply is cut short");
	if (transfer->code == 401)
		tpu_token_forget(&http->options.token);
	return status;
}

enum tpu_status tpu_http_stream(struct tpu_http *http, const char *url, tpu_http_listener *listener,
				void *context, int64_t deadline_ms, struct tpu_error *err)
{
	struct tpu_transfer transfer = { .method = "GET",
					 .url = url,
					 .max_bytes = STREAM_BUFFER_BYTES };
	enum tpu_status status = tpu_token_refresh(&http->options.token, deadline_ms, err);
	bool wanted = true;

	if (status == TPU_OK)
		status = launch(http, &transfer, deadline_ms - tpu_now_ms(), err);
	if (status != TPU_OK)
		return name_request("GET", url, err);
	for (;;) {
		const CURLMsg *ended;
		int n_ignored;

		curl_multi_perform(http->multi, &n_ignored);
		curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &transfer.code);
		if (transfer.code / 100 == 2) {
			tpu_exchanges_add_lines(&transfer);
			status = deliver_lines(&transfer.received, listener, context, &wanted, err);
		}
		if (status != TPU_OK || !wanted)
			break;
		if ((ended = curl_multi_info_read(http->multi, &n_ignored))) {
			status = end_stream(http, &transfer, ended->data.result, err);
			break;
		}
		curl_multi_poll(http->multi, NULL, 0, LONGEST_WAIT_MS, NULL);
	}
	retire(http, &transfer);
	return status == TPU_OK ? status : name_request("GET", url, err);
}

char *tpu_http_escape(const char *text)
{
	char *escaped = curl_easy_escape(NULL, text, 0);
	char *copy = tpu_strdup(tpu_allocated(escaped));

	curl_free(escaped);
	return copy;
}
