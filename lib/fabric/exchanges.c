#include "lib/fabric/exchanges.h"

#include <string.h>
#include <unistd.h>

#include "lib/base/json.h"
#include "lib/base/timestamp.h"

#define WITHHELD "(withheld)"

static int record_fd = -1;
static const char *record_actor;

void tpu_exchanges_record(int fd, const char *actor)
{
	record_fd = fd;
	record_actor = actor;
}

/* A VM's metadata holds keys and start-up scripts. Kubernetes means something else by the word. */
static void withhold_metadata(struct json_object *value)
{
	struct json_object *metadata = tpu_json_member(value, "metadata", json_type_object);

	if (metadata && !tpu_json_string(metadata, "resourceVersion", NULL))
		tpu_json_set_string(value, "metadata", WITHHELD);
	for (size_t i = 0; i < tpu_json_length(value); i++)
		withhold_metadata(json_object_array_get_idx(value, i));
	if (!json_object_is_type(value, json_type_object))
		return;
	json_object_object_foreach(value, key, member) {
		(void)key;
		withhold_metadata(member);
	}
}

/* A reply that is not JSON cannot be cleaned, so only its length is kept. */
static void add(const struct tpu_transfer *transfer, const char *reply, size_t length,
		CURLcode result)
{
	struct json_object *entry, *value;
	curl_off_t duration_us = 0;
	char *clean, *line;

	/* The one exchange without a token is that which fetches it. */
	if (record_fd < 0 || !transfer->token)
		return;
	curl_easy_getinfo(transfer->curl, CURLINFO_TOTAL_TIME_T, &duration_us);
	entry = json_object_new_object();
	tpu_json_set_string(entry, "time", tpu_timestamp_format(time(NULL)).text);
	tpu_json_set_string(entry, "by", record_actor);
	tpu_json_set_string(entry, "method", transfer->method);
	tpu_json_set_string(entry, "url", transfer->url);
	if (transfer->body && !tpu_json_parse(transfer->body, strlen(transfer->body), &value, NULL))
		tpu_json_set(entry, "request", value);
	tpu_json_set_int(entry, "status", transfer->code);
	tpu_json_set_int(entry, "ms", duration_us / 1000);
	tpu_json_set_int(entry, "bytes", (int64_t)length);
	tpu_json_set_string(entry, "error", result ? curl_easy_strerror(result) : NULL);
	if (tpu_json_parse(reply, length, &value, NULL) == TPU_OK) {
		withhold_metadata(value);
		tpu_json_set(entry, "reply", value);
	}
	clean = tpu_replace(tpu_json_text(entry), transfer->token, WITHHELD);
	line = tpu_format("%s\n", clean);
	/* One write, since several processes append. */
	if (write(record_fd, line, strlen(line)) < 0)
		record_fd = -1;
	free(line);
	free(clean);
	json_object_put(entry);
}

void tpu_exchanges_add(const struct tpu_transfer *transfer, CURLcode result)
{
	add(transfer, tpu_text_peek(&transfer->received), transfer->received.length, result);
}

void tpu_exchanges_add_lines(const struct tpu_transfer *transfer)
{
	for (const char *line = tpu_text_peek(&transfer->received), *end;
	     (end = strchr(line, '\n')); line = end + 1)
		add(transfer, line, end - line, CURLE_OK);
}
