#include "lib/model/record/notes.h"

#include <string.h>

#include "lib/base/text.h"
#include "lib/model/record/patch.h"

#define VERSION 1

enum tpu_status tpu_notes_read(const char *text, void (*take)(const struct tpu_note *note),
			       struct tpu_error *err)
{
	struct tpu_reader reader = { .err = err };
	struct json_object *body, *items;

	if (!text || !tpu_starts_with(text, TPU_PATCH_PREFIX))
		return TPU_NOT_FOUND;
	text += strlen(TPU_PATCH_PREFIX);
	reader.status = tpu_json_parse(text, strlen(text), &body, err);
	tpu_read_number(&reader, body, "v", VERSION, VERSION);
	items = tpu_json_member(body, "notes", json_type_array);
	if (reader.status == TPU_OK && !items)
		reader.status = TPU_NOT_FOUND;
	for (size_t i = 0; reader.status == TPU_OK && i < tpu_json_length(items); i++) {
		const struct json_object *item = json_object_array_get_idx(items, i);
		struct tpu_note note = { tpu_read_number(&reader, item, "job", 1, UINT32_MAX),
					 .reason = tpu_json_string(item, "reason", NULL) };

		tpu_claim_read(&reader, item, "clearing", &note.clearing);
		tpu_claim_read(&reader, item, "handed", &note.handed);
		if (reader.status == TPU_OK)
			take(&note);
		tpu_claim_clear(&note.clearing);
		tpu_claim_clear(&note.handed);
	}
	json_object_put(body);
	return reader.status;
}

char *tpu_notes_write(const struct tpu_note *notes, size_t n_notes)
{
	struct json_object *body = json_object_new_object();
	struct json_object *items;
	char *written;

	tpu_write_number(body, "v", VERSION);
	items = tpu_json_add_array(body, "notes");
	for (size_t i = 0; i < n_notes; i++) {
		struct json_object *item = tpu_json_push_object(items);

		tpu_write_number(item, "job", notes[i].job_id);
		tpu_write_text(item, "reason", notes[i].reason);
		tpu_claim_write(item, "clearing", &notes[i].clearing);
		tpu_claim_write(item, "handed", &notes[i].handed);
	}
	written = tpu_format(TPU_PATCH_PREFIX "%s", tpu_json_text(body));
	json_object_put(body);
	return written;
}

bool tpu_system_comment_is_ours(const char *comment)
{
	return tpu_starts_with(comment, TPU_REASON_START) ||
	       tpu_starts_with(comment, TPU_COMMENT_PREFIX);
}
