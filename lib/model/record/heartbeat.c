#include "lib/model/record/heartbeat.h"

#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/model/record/envelope.h"
#include "lib/model/record/fields.h"

#define VERSION 1
#define FILE_NAME "heartbeat.json"
#define MAX_BYTES 65536
/* One call to a slurmctld that is down can take a minute. */
#define FRESH_S 90

const char *const tpu_trouble_names[TPU_TROUBLES] = {
	[TPU_TROUBLE_SLURM] = "slurm",   [TPU_TROUBLE_FABRIC] = "fabric",
	[TPU_TROUBLE_CONFIG] = "config", [TPU_TROUBLE_DISK] = "disk",
	[TPU_TROUBLE_BRAKE] = "brake",
};

const char *const tpu_tally_names[TPU_TALLIES] = {
	[TPU_TALLY_SURVEYS] = "surveys", [TPU_TALLY_UNANSWERED] = "unanswered",
	[TPU_TALLY_DRAINS] = "drains",   [TPU_TALLY_RESUMES] = "resumes",
	[TPU_TALLY_ORPHANS] = "orphans",
};

static void write_beat(struct json_object *file, const struct tpu_heartbeat *beat)
{
	struct json_object *troubles = NULL;

	tpu_write_number(file, "time", beat->time);
	tpu_write_number(file, "start_time", beat->start_time);
	tpu_write_text(file, "host", beat->host);
	tpu_write_number(file, "pid", beat->pid);
	tpu_write_number(file, "stalest", beat->stalest_s);

	for (size_t i = 0; i < TPU_TALLIES; i++) {
		tpu_write_number(file, tpu_tally_names[i], beat->tallies[i]);
	}
	for (size_t i = 0; i < TPU_TROUBLES; i++) {
		if (beat->troubles[i].code == TPU_OK)
			continue;
		if (!troubles)
			troubles = tpu_json_add_object(file, "troubles");
		tpu_json_set_string(troubles, tpu_trouble_names[i], beat->troubles[i].text);
	}
}

enum tpu_status tpu_heartbeat_save(const char *state_directory, const struct tpu_heartbeat *beat,
				   struct tpu_error *err)
{
	char *path = tpu_format("%s/" FILE_NAME, state_directory);
	struct json_object *file = tpu_envelope_body(VERSION);
	const char *text;
	enum tpu_status status;

	write_beat(file, beat);
	text = tpu_json_text(file);
	status = tpu_file_replace_private(path, text, err);
	json_object_put(file);
	free(path);
	return status;
}

static enum tpu_status read_beat(const struct json_object *file, struct tpu_heartbeat *beat,
				 struct tpu_error *err)
{
	struct json_object *troubles = tpu_json_member(file, "troubles", json_type_object);
	struct tpu_reader reader = { .err = err };

	if (tpu_json_int(file, "v", 0) != VERSION)
		return tpu_fail(err, TPU_BAD_INPUT, "not a heartbeat of version %d", VERSION);
	beat->time = tpu_read_time(&reader, file, "time");
	beat->start_time = tpu_read_time(&reader, file, "start_time");
	beat->pid = tpu_read_number(&reader, file, "pid", 1, INT32_MAX);
	beat->stalest_s = tpu_read_number(&reader, file, "stalest", 0, UINT32_MAX);
	tpu_copy(beat->host, sizeof(beat->host), tpu_json_string(file, "host", ""));
	tpu_make_printable(beat->host);
	for (size_t i = 0; i < TPU_TALLIES; i++)
		beat->tallies[i] = tpu_json_int(file, tpu_tally_names[i], 0);
	for (size_t i = 0; i < TPU_TROUBLES; i++) {
		const char *text = tpu_json_string(troubles, tpu_trouble_names[i], NULL);

		if (text)
			tpu_error_set(&beat->troubles[i], TPU_IO, "%s", text);
	}
	return reader.status;
}

enum tpu_status tpu_heartbeat_load(const char *state_directory, struct tpu_heartbeat *beat,
				   struct tpu_error *err)
{
	char *path = tpu_format("%s/" FILE_NAME, state_directory);
	struct json_object *file = NULL;
	enum tpu_status status;
	char *text = NULL;
	size_t length;

	*beat = (struct tpu_heartbeat){ 0 };
	status = tpu_file_read(path, MAX_BYTES, &text, &length, err);
	if (status == TPU_OK && (tpu_json_parse(text, length, &file, err) != TPU_OK ||
				 read_beat(file, beat, err) != TPU_OK))
		status = tpu_error_prefix(err, "%s", path);
	json_object_put(file);
	free(text);
	free(path);
	return status;
}

bool tpu_heartbeat_is_fresh(const struct tpu_heartbeat *beat, time_t now)
{
	return now - beat->time <= FRESH_S;
}
