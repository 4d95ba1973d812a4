#include "lib/fabric/transfer.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "lib/fabric/exchanges.h"

#define CONNECT_TIMEOUT_MS 10000L
#define LONGEST_RETRY_AFTER_S 600

struct destination {
	bool encrypted;
	bool loopback;
};

static bool is_loopback(const char *host)
{
	struct in_addr address;

	if (inet_pton(AF_INET, host, &address) == 1)
		return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

static bool parse_destination(const char *url, struct destination *destination)
{
	CURLU *parsed = curl_url();
	char *scheme = NULL, *host = NULL;
	bool valid = parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
		     curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
		     curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK;

	if (valid) {
		destination->encrypted = strcmp(scheme, "https") == 0;
		destination->loopback = is_loopback(host);
		valid = destination->encrypted || strcmp(scheme, "http") == 0;
	}
	curl_free(scheme);
	curl_free(host);
	curl_url_cleanup(parsed);
	return valid;
}

static size_t receive(char *bytes, size_t size, size_t count, void *context)
{
	struct tpu_transfer *transfer = context;
	size_t n_bytes = size * count;

	transfer->too_long = transfer->received.length + n_bytes > transfer->max_bytes;
	if (transfer->too_long)
		return 0;
	tpu_text_append(&transfer->received, bytes, n_bytes);
	return n_bytes;
}

static bool add_header(struct tpu_transfer *transfer, const char *header)
{
	struct curl_slist *longer = header ? curl_slist_append(transfer->headers, header) : NULL;

	if (longer)
		transfer->headers = longer;
	return longer;
}

static bool add_headers(struct tpu_transfer *transfer)
{
	char *bearer =
		transfer->token ? tpu_format("Authorization: Bearer %s", transfer->token) : NULL;
	bool added = add_header(transfer, "Content-Type: application/json") &&
		     add_header(transfer, "Expect:") &&
		     (!transfer->header || add_header(transfer, transfer->header)) &&
		     (!transfer->token || add_header(transfer, bearer));

	free(bearer);
	return added;
}

/* A proxy elsewhere cannot reach this machine's loopback, and would see an unencrypted token. */
static bool set_proxy(struct tpu_transfer *transfer, struct destination destination)
{
	const char *proxy = transfer->proxy;
	struct destination hop;

	if (destination.loopback && !(proxy && parse_destination(proxy, &hop) && hop.loopback))
		proxy = "";
	return !proxy || (curl_easy_setopt(transfer->curl, CURLOPT_PROXY, proxy) == CURLE_OK &&
			  curl_easy_setopt(transfer->curl, CURLOPT_NOPROXY, "") == CURLE_OK);
}

static bool set_options(struct tpu_transfer *transfer, struct destination destination,
			long timeout_ms)
{
	CURL *curl = transfer->curl;
	const char *body = transfer->body;

	/* Google refuses a POST that has no Content-Length. */
	if (!body && strcmp(transfer->method, "POST") == 0)
		body = "";
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->problem);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
	/* Google compresses only for a user agent that says "gzip". */
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "tpuslice (gzip)");
	/* Lets parallel requests share one HTTP/2 connection instead of opening one each. */
	curl_easy_setopt(curl, CURLOPT_PIPEWAIT, (long)destination.encrypted);
	if (!set_proxy(transfer, destination))
		return false;
	if (transfer->ca_file) {
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
		if (curl_easy_setopt(curl, CURLOPT_CAINFO, transfer->ca_file) != CURLE_OK)
			return false;
	}
	return curl_easy_setopt(curl, CURLOPT_URL, transfer->url) == CURLE_OK &&
	       curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, transfer->method) == CURLE_OK &&
	       (!body || curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body) == CURLE_OK);
}

enum tpu_status tpu_transfer_open(struct tpu_transfer *transfer, int64_t timeout_ms,
				  struct tpu_error *err)
{
	struct destination destination;

	if (!parse_destination(transfer->url, &destination))
		return tpu_fail(err, TPU_IO, "not an http or https URL");
	if (transfer->token && !destination.encrypted && !destination.loopback)
		return tpu_fail(err, TPU_IO, "will not send a token unencrypted; use https");
	transfer->curl = curl_easy_init();
	/* To libcurl a time-out of 0 means none. */
	if (!transfer->curl || !add_headers(transfer) ||
	    !set_options(transfer, destination, MAX(1, MIN(timeout_ms, INT32_MAX))))
		tpu_out_of_memory();
	return TPU_OK;
}

enum tpu_status tpu_transfer_finish(struct tpu_transfer *transfer, CURLcode result,
				    struct tpu_error *err)
{
	curl_off_t retry_after_s = 0;
	long n_request_bytes = 0;

	curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->code);
	curl_easy_getinfo(transfer->curl, CURLINFO_REQUEST_SIZE, &n_request_bytes);
	curl_easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &retry_after_s);
	transfer->sent = n_request_bytes > 0 || transfer->code;
	transfer->retry_after_ms = 1000 * MAX(0, MIN(retry_after_s, LONGEST_RETRY_AFTER_S));
	transfer->permanent =
		result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
	tpu_exchanges_add(transfer, result);
	if (result == CURLE_OK)
		return TPU_OK;
	if (transfer->too_long)
		return tpu_fail(err, TPU_IO, "the reply is over the limit of %zu bytes",
				transfer->max_bytes);
	if (result == CURLE_OPERATION_TIMEDOUT)
		return tpu_fail(err, TPU_TIMEOUT, "%s in time",
				transfer->code ? "the reply did not end" : "no reply came");
	if (result == CURLE_PARTIAL_FILE)
		return tpu_fail(err, TPU_IO, "the reply is cut short");
	return tpu_fail(err, TPU_IO, "%s",
			*transfer->problem ? transfer->problem : curl_easy_strerror(result));
}

void tpu_transfer_close(struct tpu_transfer *transfer)
{
	curl_easy_cleanup(transfer->curl);
	curl_slist_free_all(transfer->headers);
	tpu_text_clear(&transfer->received);
	transfer->curl = NULL;
	transfer->headers = NULL;
}
