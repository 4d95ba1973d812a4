#include "lib/record/node.h"

#include "lib/record/envelope.h"

#define VERSION 1

struct tpu_node_record tpu_node_record_read(const char *extra)
{
	struct tpu_node_record record = { 0 };
	struct json_object *body;

	if (tpu_envelope_open(extra, VERSION, &body, NULL) != TPU_OK)
		return record;
	record.degraded = tpu_json_bool(body, "degraded");
	record.foreign = tpu_json_bool(body, "foreign");
	record.end_time = tpu_json_int(body, "end_time", 0);
	json_object_put(body);
	return record;
}

char *tpu_node_record_write(const char *extra, const struct tpu_node_record *record)
{
	struct json_object *body = tpu_envelope_body(VERSION);
	char *written = NULL;

	if (body && (!record->degraded || tpu_json_set_bool(body, "degraded", true)) &&
	    (!record->foreign || tpu_json_set_bool(body, "foreign", true)) &&
	    (!record->end_time || tpu_json_set_int(body, "end_time", record->end_time)))
		written =
			tpu_envelope_seal(extra, json_object_object_length(body) > 1 ? body : NULL);
	json_object_put(body);
	return written;
}
