/* Any text may stand in AdminComment or Extra: a record read from it, or put in it, reads back. */
#include "lib/model/record/job.h"
#include "lib/model/record/node.h"
#include "lib/model/record/patch.h"
#include "lib/model/record/tether.h"
#include "tests/fuzz/fuzz.h"

static void try_job_record(const char *text)
{
	struct tpu_job_record record;
	struct tpu_error err;
	char *first;
	char *second;

	if (tpu_job_record_read(text, &record, &err) != TPU_OK) {
		require_message(&err);
		return;
	}
	require(tpu_job_record_present(text));
	first = tpu_job_record_write(text, &record);
	tpu_job_record_clear(&record);
	require(tpu_job_record_read(first, &record, NULL) == TPU_OK);
	second = tpu_job_record_write(first, &record);
	require(strcmp(first, second) == 0);
	tpu_job_record_clear(&record);
	free(first);
	free(second);
}

static void try_node_record(const char *text)
{
	struct tpu_node_record record = tpu_node_record_read(text);
	struct tpu_node_record again;
	char *extra;

	record.degraded = !record.degraded;
	extra = tpu_node_record_write(text, &record);
	again = tpu_node_record_read(extra);
	require(again.degraded == record.degraded && again.foreign == record.foreign &&
		again.end_time == record.end_time);
	free(extra);
}

static void try_patch(const char *text)
{
	struct tpu_patch patch;
	struct tpu_patch again;
	char *written;

	if (tpu_patch_read(text, &patch, NULL) != TPU_OK)
		return;
	written = tpu_patch_write(&patch);
	require(tpu_patch_read(written, &again, NULL) == TPU_OK);
	require(again.restart_count == patch.restart_count && again.cause == patch.cause);
	free(written);
}

static void try_tether(const char *text)
{
	struct tpu_tether tether;
	struct tpu_tether again;

	if (!tpu_tether_parse(text, &tether))
		return;
	require(tpu_tether_parse(tpu_tether_format(tether).text, &again));
	require(again.job_id == tether.job_id && again.restart_count == tether.restart_count);
}

static void try_records(const char *text)
{
	try_job_record(text);
	try_node_record(text);
	try_patch(text);
	try_tether(text);
}

FUZZ_TEXT(try_records)
