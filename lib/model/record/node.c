#include "lib/model/record/node.h"

#include "lib/base/text.h"
#include "lib/model/record/envelope.h"
#include "lib/model/record/fields.h"

#define VERSION 1

static struct tpu_warm_slice read_warm(const struct json_object *object)
{
	struct tpu_warm_slice warm = { .until = tpu_json_int(object, "until", 0) };

	if (warm.until <= 0 ||
	    !tpu_copy(warm.name.text, sizeof(warm.name.text),
		      tpu_json_string(object, "name", "")) ||
	    tpu_shape_parse(tpu_json_string(object, "topology", ""), &warm.shape, NULL) != TPU_OK)
		return (struct tpu_warm_slice){ 0 };
	return warm;
}

static void write_warm(struct json_object *object, const struct tpu_warm_slice *warm)
{
	tpu_json_set_string(object, "name", warm->name.text);
	tpu_write_shape(object, "topology", warm->shape);
	tpu_json_set_int(object, "until", warm->until);
}

struct tpu_node_record tpu_node_record_read(const char *extra)
{
	struct tpu_node_record record = { 0 };
	struct json_object *body;

	if (tpu_envelope_open(extra, VERSION, &body, NULL) != TPU_OK)
		return record;
	record.degraded = tpu_json_bool(body, "degraded");
	record.foreign = tpu_json_bool(body, "foreign");
	record.end_time = tpu_json_int(body, "end_time", 0);
	record.unfit_from = (uint8_t)tpu_json_int(body, "unfit_from", 0);
	record.paused_until = tpu_json_int(body, "paused_until", 0);
	record.deforming_until = tpu_json_int(body, "deforming_until", 0);
	record.freed = tpu_json_int(body, "freed", 0);
	record.blamed = tpu_json_int(body, "blamed", 0);
	record.drain.time = tpu_json_int(body, "drain_at", 0);
	record.drain.moves = tpu_json_bool(body, "drain_moves");
	tpu_read_line(body, "drain_note", record.drain.note, sizeof(record.drain.note));
	record.strikes = (uint8_t)tpu_json_int(body, "strikes", 0);
	record.last_strike = tpu_json_int(body, "last_strike", 0) & UINT32_MAX;
	record.warm = read_warm(tpu_json_member(body, "warm", json_type_object));
	json_object_put(body);
	return record;
}

char *tpu_node_record_write(const char *extra, const struct tpu_node_record *record)
{
	struct json_object *body = tpu_envelope_body(VERSION);
	char *written;

	tpu_write_flag(body, "degraded", record->degraded);
	tpu_write_flag(body, "foreign", record->foreign);
	tpu_write_number(body, "end_time", record->end_time);
	tpu_write_number(body, "unfit_from", record->unfit_from);
	tpu_write_number(body, "paused_until", record->paused_until);
	tpu_write_number(body, "deforming_until", record->deforming_until);
	tpu_write_number(body, "freed", record->freed);
	tpu_write_number(body, "blamed", record->blamed);
	tpu_write_number(body, "drain_at", record->drain.time);
	tpu_write_flag(body, "drain_moves", record->drain.moves);
	tpu_write_text(body, "drain_note", record->drain.note);
	tpu_write_number(body, "strikes", record->strikes);
	tpu_write_number(body, "last_strike", record->last_strike);
	if (record->warm.until)
		write_warm(tpu_json_add_object(body, "warm"), &record->warm);
	written = tpu_envelope_seal(extra, json_object_object_length(body) > 1 ? body : NULL);
	json_object_put(body);
	return written;
}
