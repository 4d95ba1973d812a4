/* What the exchanges of the self-test, and of its jobs' prologs and epilogs, show. */
#include <string.h>
#include <sys/param.h>

#include "lib/fabric/reply.h"
#include "tools/tpuslice/selftest/selftest.h"

struct traffic {
	int64_t count;
	int64_t total_ms;
	int64_t longest_ms;
	struct tpu_error forbidden, limited;
};

static void absorb(struct traffic *traffic, struct json_object *exchange)
{
	struct json_object *reply = tpu_json_member(exchange, "reply", json_type_object), *none;
	const char *text = reply ? tpu_json_text(reply) : "{}";
	const char *url = tpu_json_string(exchange, "url", "");
	long code = tpu_json_int(exchange, "status", 0);
	struct tpu_error err;

	/* A watch lasts as long as it is wanted. */
	if (!strstr(url, "watch=")) {
		traffic->count++;
		traffic->total_ms += tpu_json_int(exchange, "ms", 0);
		traffic->longest_ms = MAX(traffic->longest_ms, tpu_json_int(exchange, "ms", 0));
	}
	if (code != 403 && code != 429)
		return;
	tpu_reply_parse(code, text, strlen(text), NULL, &none, &err);
	tpu_error_set(err.code == TPU_NOT_NOW ? &traffic->limited : &traffic->forbidden, TPU_IO,
		      "%s %.*s: %s", tpu_json_string(exchange, "method", ""),
		      (int)strcspn(url, "?"), url, err.text);
}

void tpu_selftest_check_traffic(struct tpu_selftest *test, FILE *record)
{
	char *path = tpu_format("%s/" TPU_SELFTEST_FILE, test->site.controller.state_directory);
	FILE *file = fopen(path, "re");
	struct traffic traffic = { 0 };
	char *line = NULL;
	size_t capacity = 0;

	for (ssize_t length; file && (length = getline(&line, &capacity, file)) > 0;) {
		struct json_object *exchange;

		if (tpu_json_parse(line, length, &exchange, NULL) != TPU_OK)
			continue;
		absorb(&traffic, exchange);
		json_object_put(exchange);
		if (record)
			fputs(line, record);
	}
	if (traffic.count) {
		tpu_sheet_judge(&test->sheet, "permissions", "no call was forbidden",
				traffic.forbidden.text,
				"grant that permission, or ask Google to allow the call");
		tpu_sheet_judge(&test->sheet, "quota", "no call was over a quota",
				traffic.limited.text,
				"raise the quota, or lower FabricRequestRate");
		tpu_sheet_add(&test->sheet, "requests", TPU_PASS,
			      "%lld took %lld ms on average, and %lld ms at most",
			      (long long)traffic.count,
			      (long long)(traffic.total_ms / traffic.count),
			      (long long)traffic.longest_ms);
	} else {
		tpu_sheet_add(&test->sheet, "requests", TPU_SKIPPED, "none was sent over HTTP");
	}
	if (file)
		fclose(file);
	free(line);
	free(path);
}
