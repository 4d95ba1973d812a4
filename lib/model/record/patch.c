#include "lib/model/record/patch.h"

#include <string.h>

#include "lib/base/text.h"

#define VERSION 1

static const char *plain_event(const struct tpu_patch *patch)
{
	return *patch->failure.host ? "task" : "formed";
}

enum tpu_status tpu_patch_read(const char *text, struct tpu_patch *patch, struct tpu_error *err)
{
	struct tpu_reader reader = { .err = err };
	struct json_object *body;
	const char *event;

	if (!text || !tpu_starts_with(text, TPU_PATCH_PREFIX))
		return TPU_NOT_FOUND;
	text += strlen(TPU_PATCH_PREFIX);
	reader.status = tpu_json_parse(text, strlen(text), &body, err);
	tpu_read_number(&reader, body, "v", VERSION, VERSION);
	event = tpu_json_string(body, "event", "");
	*patch = (struct tpu_patch){
		.restart_count = tpu_read_number(&reader, body, "restart", 0, UINT16_MAX),
		.cause = tpu_cause_find(event),
		.post_mortem = tpu_json_bool(body, "post_mortem"),
		.script_ended = tpu_json_bool(body, "script_ended"),
		.stage = tpu_read_number(&reader, body, "stage", 0, TPU_MOVE_FORCED),
		.due = tpu_read_time(&reader, body, "due"),
		.status = tpu_read_number(&reader, body, "status", 0, UINT8_MAX),
		.hung_s = tpu_read_number(&reader, body, "hung", 0, INT32_MAX),
		.ends_step = tpu_json_bool(body, "ends_step"),
	};

	tpu_failure_read(&reader, body, &patch->failure);
	tpu_read_line(body, "destination", patch->destination, sizeof(patch->destination));
	if (tpu_json_string(body, "topology", NULL))
		patch->shape = tpu_read_shape(&reader, body, "topology");
	tpu_read_line(body, "suspects", patch->suspects, sizeof(patch->suspects));
	if (!tpu_cause_is(patch->cause, TPU_RESTARTS) && strcmp(event, plain_event(patch)) != 0)
		tpu_reader_refuse(&reader, "event");
	tpu_read_line(body, "detail", patch->detail, sizeof(patch->detail));
	tpu_read_line(body, "dead_hosts", patch->dead_hosts, sizeof(patch->dead_hosts));
	json_object_put(body);
	return reader.status;
}

char *tpu_patch_write(const struct tpu_patch *patch)
{
	struct json_object *body = json_object_new_object();
	const char *text;
	char *written;

	tpu_write_number(body, "v", VERSION);
	tpu_write_number(body, "restart", patch->restart_count);
	tpu_write_text(body, "event",
		       patch->cause ? tpu_cause_name(patch->cause) : plain_event(patch));
	tpu_write_flag(body, "post_mortem", patch->post_mortem);
	tpu_write_flag(body, "script_ended", patch->script_ended);
	tpu_write_text(body, "detail", patch->detail);
	tpu_write_text(body, "dead_hosts", patch->dead_hosts);
	tpu_write_text(body, "destination", patch->destination);
	if (patch->shape.n_axes)
		tpu_write_shape(body, "topology", patch->shape);
	tpu_write_text(body, "suspects", patch->suspects);
	tpu_write_number(body, "stage", patch->stage);
	tpu_write_number(body, "due", patch->due);
	tpu_write_number(body, "status", patch->status);
	tpu_write_number(body, "hung", patch->hung_s);
	tpu_failure_write(body, &patch->failure);
	tpu_write_flag(body, "ends_step", patch->ends_step);
	text = tpu_json_text(body);
	written = tpu_format(TPU_PATCH_PREFIX "%s", text);
	json_object_put(body);
	return written;
}
