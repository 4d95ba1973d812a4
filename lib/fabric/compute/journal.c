#include "lib/fabric/compute/journal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define NOTE_VERSION 1
#define MAX_NOTE_BYTES (1 << 20)

static char *note_path(const struct tpu_compute *compute, const struct tpu_slice *slice)
{
	return tpu_format("%s/%s.json", compute->journal_directory, slice->owner);
}

void tpu_journal_forget(const struct tpu_compute *compute, const struct tpu_slice *slice)
{
	char *path = note_path(compute, slice);

	unlink(path);
	free(path);
}

bool tpu_journal_has_room(const struct tpu_compute *compute, const struct tpu_slice *slice)
{
	char *path = tpu_format("%s/%s.probe", compute->journal_directory, slice->owner);
	bool has_room = tpu_directory_make(compute->journal_directory, 0700, NULL) == TPU_OK &&
			tpu_file_replace(path, "\n", 0600, NULL) == TPU_OK;

	unlink(path);
	free(path);
	return has_room;
}

/* Where the run of mutations of one slice that starts at first ends. */
static size_t end_of_slice(const struct tpu_mutations *mutations, size_t first)
{
	size_t end = first;

	while (end < mutations->count &&
	       mutations->items[end].slice == mutations->items[first].slice)
		end++;
	return end;
}

static void add_request(struct json_object *requests, const struct tpu_compute *compute,
			const struct tpu_mutation *mutation)
{
	struct json_object *request = tpu_json_push_object(requests);

	tpu_json_set_string(request, "method", mutation->call.method);
	tpu_json_set_string(request, "path", mutation->call.url + strlen(compute->endpoint));
	tpu_json_set_string(request, "body", mutation->call.body);
	tpu_json_set_bool(request, "refused", mutation->outcome == TPU_OUTCOME_REFUSED);
}

/* Makes one slice's note list those of its mutations that are not settled, if the disk has room. */
static void write_note(const struct tpu_compute *compute, const struct tpu_mutation *items,
		       size_t count)
{
	struct json_object *note = json_object_new_object();
	char *path = note_path(compute, items[0].slice);
	struct json_object *requests;

	tpu_json_set_int(note, "version", NOTE_VERSION);
	requests = tpu_json_add_array(note, "requests");
	for (size_t i = 0; i < count; i++)
		if (items[i].outcome != TPU_OUTCOME_SETTLED)
			add_request(requests, compute, &items[i]);
	if (!tpu_json_length(requests))
		unlink(path);
	else if (tpu_directory_make(compute->journal_directory, 0700, NULL) == TPU_OK)
		tpu_file_replace(path, tpu_json_text(note), 0600, NULL);
	json_object_put(note);
	free(path);
}

enum tpu_status tpu_journal_run(struct tpu_compute *compute, struct tpu_mutations *mutations,
				int64_t deadline_ms, struct tpu_error *err)
{
	enum tpu_status status;

	for (size_t first = 0, end; first < mutations->count; first = end) {
		end = end_of_slice(mutations, first);
		write_note(compute, &mutations->items[first], end - first);
	}
	status = tpu_mutations_run(compute, mutations, deadline_ms, err);
	/* If this fails the older note stays, which errs on the safe side. */
	for (size_t first = 0, end; first < mutations->count; first = end) {
		end = end_of_slice(mutations, first);
		write_note(compute, &mutations->items[first], end - first);
	}
	return status;
}

static bool add_repeat(const struct tpu_compute *compute, const struct tpu_slice *slice,
		       const struct json_object *request, struct tpu_mutations *repeats)
{
	const char *path = tpu_json_string(request, "path", "");
	const char *body = tpu_json_string(request, "body", NULL);
	bool patches = strcmp(tpu_json_string(request, "method", ""), "PATCH") == 0;
	struct tpu_http_call call = { .method = patches ? "PATCH" : "POST" };
	struct tpu_mutation *repeat;

	if (!tpu_starts_with(path, "/projects/") || !body)
		return false;
	call.body = tpu_strdup(body);
	call.url = call.body ? tpu_format("%s%s", compute->endpoint, path) : NULL;
	repeat = tpu_mutations_add(repeats, slice, call);
	repeat->refused_before = tpu_json_bool(request, "refused");
	return true;
}

static enum tpu_status read_note(const struct tpu_compute *compute, const struct tpu_slice *slice,
				 struct tpu_mutations *repeats, struct tpu_error *err)
{
	char *path = note_path(compute, slice), *text = NULL;
	struct json_object *note = NULL, *requests;
	enum tpu_status status;
	size_t length;
	bool valid;

	status = tpu_file_read(path, MAX_NOTE_BYTES, &text, &length, err);
	if (status == TPU_OK) {
		tpu_json_parse(text, length, &note, NULL);
		requests = tpu_json_member(note, "requests", json_type_array);
		valid = requests && tpu_json_int(note, "version", 0) == NOTE_VERSION;
		for (size_t i = 0; valid && i < tpu_json_length(requests); i++)
			valid = add_repeat(compute, slice, json_object_array_get_idx(requests, i),
					   repeats);
		if (!valid)
			status = tpu_fail(err, TPU_IO,
					  "%s is damaged or from a later release; remove it once "
					  "the fabric has no operation running for this slice",
					  path);
	}
	json_object_put(note);
	free(text);
	free(path);
	return status == TPU_NOT_FOUND ? TPU_OK : status;
}

static enum tpu_status judge_repeats(const struct tpu_mutations *repeats, bool *unsure,
				     struct tpu_error *err)
{
	for (size_t i = 0; i < repeats->count; i++) {
		const struct tpu_mutation *repeat = &repeats->items[i];

		if (repeat->outcome == TPU_OUTCOME_SETTLED)
			continue;
		if (repeat->outcome != TPU_OUTCOME_REFUSED || !repeat->refused_before)
			return tpu_fail(err, repeat->call.error.code,
					"an earlier request may still be in flight: %s",
					repeat->call.error.text);
		*unsure = true;
	}
	return TPU_OK;
}

enum tpu_status tpu_journal_settle(struct tpu_compute *compute, const struct tpu_slice *slices,
				   size_t n_slices, int64_t deadline_ms, bool *unsure,
				   struct tpu_error *err)
{
	struct tpu_mutations repeats = { 0 };
	enum tpu_status status = TPU_OK;

	*unsure = false;
	for (size_t i = 0; i < n_slices && status == TPU_OK; i++)
		status = read_note(compute, &slices[i], &repeats, err);
	if (status == TPU_OK) {
		tpu_mutations_run(compute, &repeats, deadline_ms, err);
		status = judge_repeats(&repeats, unsure, err);
	}
	for (size_t i = 0; i < n_slices && status == TPU_OK && !*unsure && repeats.count; i++)
		tpu_journal_forget(compute, &slices[i]);
	tpu_mutations_clear(&repeats);
	return status;
}
