/* tpuslice members: reads, or waits for, the membership that a head publishes. */
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "tools/tpuslice/elastic/head.h"
#include "tools/tpuslice/table.h"

#define UNSET UINT32_MAX
#define FILE_CHECK_MS 200
#define JOB_CHECK_MS 2000

struct watch {
	uint32_t min_running;
	uint32_t after_epoch;
	uint32_t timeout_s;
	char *file;
	uint32_t job_id; /* 0 until the user or the file names it */
	struct tpu_job job;
	int64_t job_read_ms;
	bool seen; /* the head has been there */
};

static struct json_object *array_of(const struct json_object *object, const char *key)
{
	return tpu_json_member(object, key, json_type_array);
}

static enum tpu_status read_file(const char *file, struct json_object **document,
				 struct tpu_error *err)
{
	size_t length;
	char *text;
	enum tpu_status status = tpu_file_read(file, TPU_MEMBERS_MAX_BYTES, &text, &length, err);

	if (status != TPU_OK)
		return status;
	status = tpu_json_parse(text, length, document, NULL);
	free(text);
	if (status == TPU_OK && tpu_json_int(*document, "v", 0) == TPU_MEMBERS_VERSION &&
	    array_of(*document, "slices"))
		return TPU_OK;
	return tpu_fail(err, TPU_BAD_INPUT, "%s is not a membership file of version %d", file,
			TPU_MEMBERS_VERSION);
}

/* A head that dies with its node leaves its file behind, so Slurm has the last word. */
static enum tpu_status check_job(struct watch *watch, struct tpu_error *err)
{
	enum tpu_status status;
	struct tpu_job job;

	if (watch->job.id && tpu_now_ms() - watch->job_read_ms < JOB_CHECK_MS)
		return TPU_OK;
	status = tpu_job_load(watch->job_id, &job, err);
	if (status != TPU_OK)
		return status == TPU_IO && watch->job.id ? TPU_OK : status;
	tpu_job_clear(&watch->job);
	watch->job = job;
	watch->job_read_ms = tpu_now_ms();
	if (job.state != TPU_JOB_PENDING && !tpu_job_holds_hosts(&job))
		return tpu_fail(err, TPU_NOT_FOUND, "job %u has ended", job.id);
	return TPU_OK;
}

/* TPU_NOT_NOW while the wait goes on. The caller puts *document in any case. */
static enum tpu_status look(struct watch *watch, struct json_object **document,
			    struct tpu_error *err)
{
	enum tpu_status status = read_file(watch->file, document, err);
	const struct json_object *head = tpu_json_member(*document, "head", json_type_object);
	size_t n_running = tpu_json_length(array_of(*document, "running"));
	int64_t epoch = tpu_json_int(*document, "epoch", 0);

	if (status != TPU_OK && status != TPU_NOT_FOUND)
		return status;
	if (!watch->job_id)
		watch->job_id = (uint32_t)tpu_json_int(head, "job", 0);
	if (watch->job_id && check_job(watch, err))
		return TPU_NOT_FOUND;
	if (!head || !tpu_job_holds_hosts(&watch->job) ||
	    tpu_json_int(head, "job", 0) != watch->job_id ||
	    tpu_json_int(head, "restart_count", -1) != watch->job.restart_count)
		return tpu_fail(err, watch->seen ? TPU_NOT_FOUND : TPU_NOT_NOW,
				"no running head keeps %s", watch->file);
	watch->seen = true;
	if (watch->min_running != UNSET &&
	    watch->min_running > tpu_json_int(*document, "max_slices", 0))
		return tpu_fail(err, TPU_NEVER_FITS, "the head never has %u slices; wait for fewer",
				watch->min_running);
	if (watch->min_running != UNSET && n_running < watch->min_running)
		return tpu_fail(err, TPU_NOT_NOW, "only %zu of %u slices run", n_running,
				watch->min_running);
	if (watch->after_epoch != UNSET && epoch <= watch->after_epoch)
		return tpu_fail(err, TPU_NOT_NOW, "the epoch is still %lld", (long long)epoch);
	return TPU_OK;
}

static enum tpu_status await(struct watch *watch, struct json_object **document,
			     struct tpu_error *err)
{
	int64_t deadline_ms = tpu_now_ms() + (int64_t)watch->timeout_s * 1000;
	bool waits = watch->min_running != UNSET || watch->after_epoch != UNSET;

	for (;;) {
		enum tpu_status status = look(watch, document, err);

		if (status != TPU_NOT_NOW || !waits)
			return status;
		if (watch->timeout_s && tpu_now_ms() >= deadline_ms)
			return tpu_error_prefix(err, "after %u s", watch->timeout_s);
		json_object_put(*document);
		*document = NULL;
		tpu_sleep_ms(FILE_CHECK_MS);
	}
}

static enum tpu_status find_file(struct watch *watch, const char *job, const char *file,
				 struct tpu_error *err)
{
	if (job && (tpu_job_resolve(job, &watch->job_id, err) || check_job(watch, err)))
		return err->code;
	watch->file = file ? tpu_format("%s", file) : tpu_head_members_file(&watch->job);
	return TPU_OK;
}

static void add_row(struct tpu_table *table, const struct json_object *slice)
{
	const struct json_object *hosts = array_of(slice, "hosts");
	size_t n_hosts = tpu_json_length(hosts);
	const char *first =
		n_hosts ? json_object_get_string(json_object_array_get_idx(hosts, 0)) : NULL;

	tpu_table_cell(table, "%lld", (long long)tpu_json_int(slice, "id", 0));
	tpu_table_cell(table, "%s", tpu_json_string(slice, "state", ""));
	tpu_table_cell(table, "%lld", (long long)tpu_json_int(slice, "job", 0));
	tpu_table_cell(table, "%lld", (long long)tpu_json_int(slice, "joins", 0));
	if (first)
		tpu_table_cell(table, "%zu host%s from %s", n_hosts, tpu_plural(n_hosts), first);
	else
		tpu_table_cell(table, "%s", tpu_json_string(slice, "reason", ""));
}

static enum tpu_exit print_table(const struct json_object *document)
{
	const struct json_object *slices = array_of(document, "slices");
	struct tpu_table table = { .alignment = "rlrrl" };
	struct tpu_text text = { 0 };

	tpu_text_printf(&text, "epoch %lld: %zu of %zu slices run, and %lld must\n",
			(long long)tpu_json_int(document, "epoch", 0),
			tpu_json_length(array_of(document, "running")), tpu_json_length(slices),
			(long long)tpu_json_int(document, "min_slices", 0));
	tpu_table_header(&table, "SLICE|STATE|JOB|JOINS|WHERE OR WHY");
	for (size_t i = 0; i < tpu_json_length(slices); i++)
		add_row(&table, json_object_array_get_idx(slices, i));
	tpu_table_flush(&table, &text);
	fputs(tpu_text_peek(&text), stdout);
	tpu_text_clear(&text);
	return TPU_EXIT_OK;
}

static enum tpu_exit show(struct watch *watch, const char *job, const char *file, bool json)
{
	struct json_object *document = NULL;
	enum tpu_exit exit_status;
	struct tpu_error err;

	if (find_file(watch, job, file, &err) || await(watch, &document, &err))
		exit_status = tpu_cli_fail(&err);
	else if (json)
		exit_status = tpu_cli_print_json(json_object_get(document));
	else
		exit_status = print_table(document);
	json_object_put(document);
	tpu_job_clear(&watch->job);
	free(watch->file);
	return exit_status;
}

int tpu_command_members(int argc, char **argv)
{
	struct watch watch = { .min_running = UNSET, .after_epoch = UNSET };
	const char *file = NULL;
	bool json = false;
	const struct tpu_cli_option options[] = {
		{ "wait-for", "N", "wait until N slices run", .number = &watch.min_running },
		{ "after", "EPOCH", "wait until a slice has joined or left since that epoch",
		  .number = &watch.after_epoch },
		{ "timeout", "S", "fail after waiting S seconds", .number = &watch.timeout_s },
		{ "members", "FILE", "as given to the head", .text = &file },
		TPU_JSON_OPTION(&json),
	};
	const struct tpu_cli_usage usage = {
		.operands = "[JOB]",
		.max_operands = 1,
		.description =
			"Show the slices of an elastic head. Its command and its workers need\n"
			"not name the JOB. A wait fails if the head ends.",
		.examples = "tpuslice members 42\n"
			    "tpuslice members 42 --wait-for=4 --timeout=600\n"
			    "tpuslice members --after=7 --json\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (!file && !arguments.n_operands && !(file = getenv(TPU_MEMBERS_VARIABLE)))
		return tpu_cli_usage_error(argv[0], "name the head's JOB");
	return show(&watch, arguments.operands[0], file, json);
}
