/* tpuslice history: the shape, cubes, ending and lost time of each attempt of a job. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/timestamp.h"
#include "lib/client/job.h"
#include "lib/model/record/envelope.h"
#include "lib/policy/recovery/story.h"
#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/sweep.h"

#define MAX_COMMENT_BYTES (1 << 20)

struct history {
	uint32_t job_id; /* 0 for a record that came from sacct */
	const struct tpu_job_record *record;
	time_t now; /* 0 once the job has ended */
};

static const struct {
	const char *key;
	const char *words;
} spendings[TPU_SPENDINGS] = {
	[TPU_SPENT_COMPUTING] = { "computing", "computing" },
	[TPU_SPENT_FORMING] = { "forming", "forming" },
	[TPU_SPENT_RESTARTING] = { "restarting", "restarting" },
	[TPU_SPENT_HUNG] = { "hung", "hung" },
	[TPU_SPENT_SMALLER] = { "smaller_shape", "lacking on a smaller shape" },
};

static time_t ran_s(const struct tpu_attempt *attempt, time_t now)
{
	time_t end = attempt->end ? attempt->end : now;

	return attempt->ready && end > attempt->ready ? end - attempt->ready : 0;
}

/* Slurm hands the record to its database before the last attempt's end is written into it. */
static bool is_unrecorded(const struct tpu_attempt *attempt, time_t now)
{
	return !attempt->end && !now;
}

static time_t total_lost_s(const struct history *history)
{
	time_t lost_s = 0;

	for (uint32_t i = 0; i < history->record->history.count; i++)
		lost_s += tpu_history_lost_s(&history->record->history, i, history->now);
	return lost_s;
}

static void set_time(struct json_object *item, const char *key, time_t when)
{
	if (when)
		tpu_json_set_int(item, key, when);
	else
		tpu_json_set_null(item, key);
}

static void set_ran(struct json_object *item, const struct tpu_attempt *attempt, time_t now)
{
	if (is_unrecorded(attempt, now))
		tpu_json_set_null(item, "ran_seconds");
	else
		tpu_json_set_int(item, "ran_seconds", ran_s(attempt, now));
}

static void add_attempt(struct json_object *item, const struct history *history, uint32_t index)
{
	const struct tpu_attempt *attempt = &history->record->history.attempts[index];

	tpu_json_set_int(item, "restart", attempt->restart_count);
	tpu_json_set_string(item, "topology", tpu_shape_name(attempt->shape).text);
	tpu_json_set_int(item, "slices", attempt->n_slices);
	tpu_json_set_string(item, "cubes", attempt->cubes);
	set_time(item, "start", attempt->start);
	set_time(item, "ready", attempt->ready);
	set_time(item, "end", attempt->end);
	tpu_json_set_string(item, "cause", tpu_cause_name(attempt->cause));
	tpu_json_set_string(item, "detail", attempt->detail);
	set_ran(item, attempt, history->now);
	tpu_json_set_int(item, "hung_seconds", attempt->hung_s);
	if (*attempt->failure.host) {
		struct json_object *failure = tpu_json_add_object(item, "first_failure");

		tpu_json_set_int(failure, "step", attempt->failure.step);
		tpu_json_set_int(failure, "rank", attempt->failure.rank);
		tpu_json_set_string(failure, "host", attempt->failure.host);
		tpu_json_set_int(failure, "status", attempt->failure.status);
	}
	tpu_json_set_int(item, "lost_seconds",
			 tpu_history_lost_s(&history->record->history, index, history->now));
}

static void describe(struct json_object *report, const struct history *history)
{
	const struct tpu_request *request = &history->record->request;
	struct json_object *attempts, *spent;
	int64_t chip_s[TPU_SPENDINGS];

	tpu_write_number(report, "job", history->job_id);
	tpu_write_shape(report, "requested_topology", request->topology);
	tpu_json_set_int(report, "lost_seconds", total_lost_s(history));
	tpu_history_spending(history->record, history->now, chip_s);
	spent = tpu_json_add_object(report, "chip_seconds");
	for (size_t i = 0; i < TPU_SPENDINGS; i++)
		tpu_json_set_int(spent, spendings[i].key, chip_s[i]);
	attempts = tpu_json_add_array(report, "attempts");
	for (uint32_t i = 0; i < history->record->history.count; i++)
		add_attempt(tpu_json_push_object(attempts), history, i);
}

static int print_json(const struct history *history)
{
	struct json_object *report = json_object_new_object();

	describe(report, history);
	return tpu_cli_print_json(report);
}

static struct tpu_name duration(time_t seconds)
{
	struct tpu_name name;

	snprintf(name.text, sizeof(name.text), "%u:%02u:%02u", (unsigned)(seconds / 3600),
		 (unsigned)(seconds / 60 % 60), (unsigned)(seconds % 60));
	return name;
}

static void print_attempt(const struct history *history, uint32_t index, int cubes_width)
{
	const struct tpu_attempt *attempt = &history->record->history.attempts[index];
	time_t lost_s = tpu_history_lost_s(&history->record->history, index, history->now);
	const char *stage = attempt->ready ? "(running)" : "(forming)";
	const char *unended = history->now ? stage : "(not recorded)";

	printf("%7u  %-11s  %-*s  %-19s  %9s  %8s  %s\n", attempt->restart_count,
	       tpu_attempt_size(attempt).text, cubes_width, attempt->cubes,
	       tpu_timestamp_local(attempt->start).text,
	       is_unrecorded(attempt, history->now) ? "-"
						    : duration(ran_s(attempt, history->now)).text,
	       tpu_cause_is(attempt->cause, TPU_RESTARTS) ? duration(lost_s).text : "-",
	       attempt->cause ? tpu_attempt_why(attempt) : unended);
}

static void print_summary(const struct history *history)
{
	const struct tpu_history *attempts = &history->record->history;
	int64_t chip_s[TPU_SPENDINGS], total = 0;

	for (uint32_t i = 0; i < attempts->count; i++) {
		const struct tpu_attempt *attempt = &attempts->attempts[i];

		if (*attempt->failure.host)
			printf("First to fail in restart %u, step %u: %s.\n",
			       attempt->restart_count, attempt->failure.step,
			       tpu_failure_words(&attempt->failure).text);
	}
	tpu_history_spending(history->record, history->now, chip_s);
	for (size_t i = 0; i < TPU_SPENDINGS; i++)
		total += chip_s[i];
	for (size_t i = 0; total && i < TPU_SPENDINGS; i++)
		if (i == 0 || chip_s[i])
			printf("%s %.1f%% %s",
			       i ? "," : "Chip time:", 100.0 * (double)chip_s[i] / (double)total,
			       spendings[i].words);
	if (total)
		printf(", of %.2f chip-hours.\n", (double)total / 3600);
}

static int print_table(const struct history *history)
{
	const struct tpu_history *attempts = &history->record->history;
	size_t cubes_width = strlen("CUBES");

	if (!attempts->count) {
		printf("The job has not started yet.\n");
		return TPU_EXIT_OK;
	}
	for (uint32_t i = 0; i < attempts->count; i++)
		if (strlen(attempts->attempts[i].cubes) > cubes_width)
			cubes_width = strlen(attempts->attempts[i].cubes);
	printf("%7s  %-11s  %-*s  %-19s  %9s  %8s  %s\n", "RESTART", "SHAPE", (int)cubes_width,
	       "CUBES", "START", "RAN", "LOST", "ENDED BY");
	for (uint32_t i = 0; i < attempts->count; i++)
		print_attempt(history, i, (int)cubes_width);
	print_summary(history);
	if (attempts->count == TPU_MAX_ATTEMPTS && attempts->attempts[0].restart_count)
		printf("Only the last %d attempts are kept.\n", TPU_MAX_ATTEMPTS);
	return TPU_EXIT_OK;
}

static enum tpu_status load_job(const char *text, struct tpu_job *job, struct tpu_error *err)
{
	uint32_t id = 0;
	enum tpu_status status = tpu_job_resolve(text, &id, err);

	if (status == TPU_OK)
		status = tpu_job_load(id, job, err);
	if (status == TPU_NOT_FOUND)
		return tpu_fail(err, status,
				"slurmctld knows no job %s; for one that ended a while ago, try "
				"sacct -XnP -o AdminComment -j %s | tpuslice history -",
				text, text);
	if (status == TPU_OK && !job->has_record)
		return tpu_fail(err, TPU_NOT_FOUND, "job %s %s", text,
				job->record_unreadable
					? "has a record that this release cannot read"
					: "asked for no TPU slice");
	return status;
}

/* What sacct printed before the record, or else what the name of its slice says; 0 if neither. */
static uint32_t job_id_of(const char *text, const struct tpu_job_record *record)
{
	const char *name = record->grant.n_slices ? record->grant.slices[0].name.text : "";
	const char *mark = strrchr(name, 'j');
	char *end;
	unsigned long id = strtoul(text, &end, 10);

	if (isdigit((unsigned char)*text) && *end == '|')
		return id;
	return mark ? strtoul(mark + 1, NULL, 10) : 0;
}

struct input {
	bool json;
	size_t first_line; /* of the text */
	struct tpu_text text;
	size_t n_printed;
	size_t n_damaged;
};

/* The one record in the text, if it has any. */
static void print_record(struct input *input, bool more_follow)
{
	struct tpu_job_record record;
	struct tpu_error err;
	enum tpu_status status = tpu_job_record_read(tpu_text_peek(&input->text), &record, &err);

	if (status == TPU_OK) {
		struct history history = { job_id_of(tpu_text_peek(&input->text), &record),
					   .record = &record };

		if (!input->json && (input->n_printed || input->n_damaged || more_follow))
			printf(history.job_id ? "%sJob %u:\n" : "%sA job:\n",
			       input->n_printed ? "\n" : "", history.job_id);
		(input->json ? print_json : print_table)(&history);
		tpu_job_record_clear(&record);
		input->n_printed++;
	} else if (status != TPU_NOT_FOUND) {
		tpu_error_prefix(&err, "standard input, line %zu", input->first_line);
		tpu_cli_fail(&err);
		input->n_damaged++;
	}
	tpu_text_clear(&input->text);
}

/* A record starts on a line of its own, but a site's part of the comment may span several. */
static int print_input(bool json)
{
	struct input input = { .json = json };
	size_t line_size = 0;
	char *line = NULL;

	for (size_t number = 1; getline(&line, &line_size, stdin) > 0; number++) {
		if (strstr(line, TPU_RECORD_KEY)) {
			print_record(&input, true);
			input.first_line = number;
		}
		if (input.first_line && input.text.length < MAX_COMMENT_BYTES)
			tpu_text_append(&input.text, line, strlen(line));
	}
	print_record(&input, false);
	free(line);
	if (!input.n_printed && !input.n_damaged)
		return tpu_cli_fail(&(struct tpu_error){
			TPU_NOT_FOUND, "standard input: there is no tpuslice record" });
	return input.n_damaged ? TPU_EXIT_FAILED : TPU_EXIT_OK;
}

int tpu_command_history(int argc, char **argv)
{
	bool json = false;
	const struct tpu_cli_option options[] = { TPU_JSON_OPTION(&json) };
	const struct tpu_cli_usage usage = {
		.operands = "JOB|HOST|CUBE",
		.min_operands = 1,
		.max_operands = 1,
		.description =
			"Show each attempt of a job: its shape and cubes, what ended it, and the\n"
			"time lost until it ran again. For JOB -, read the AdminComment of\n"
			"any number of jobs from standard input. For a host or a cube, show its\n"
			"faults and drains; that is for admins, on the controller.",
		.examples = "tpuslice history 1234\n"
			    "tpuslice history tpu0004\n"
			    "sacct -XnP -o AdminComment -j 1234 | tpuslice history -\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;
	struct tpu_job job = { 0 };
	struct tpu_error err;
	struct history history;
	enum tpu_status status;
	int exit_status;
	bool goes_on;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (strcmp(arguments.operands[0], "-") == 0)
		return print_input(json);
	/* No host's name is made of what a job's id is made of. */
	if (arguments.operands[0][strspn(arguments.operands[0], "0123456789_+[]-,%")])
		return tpu_print_host_history(arguments.operands[0], json);
	status = load_job(arguments.operands[0], &job, &err);
	goes_on = job.state == TPU_JOB_PENDING || tpu_job_holds_hosts(&job);
	history = (struct history){ job.id, &job.record, goes_on ? time(NULL) : 0 };
	if (json) {
		/* An array's id is also that of one of its tasks, so it gets both answers. */
		struct json_object *report = json_object_new_object();

		if (status == TPU_OK)
			describe(report, &history);
		if (tpu_sweep_describe(arguments.operands[0], report) || status == TPU_OK) {
			exit_status = tpu_cli_print_json(report);
		} else {
			json_object_put(report);
			exit_status = tpu_cli_fail(&err);
		}
	} else if (tpu_sweep_print(arguments.operands[0])) {
		exit_status = TPU_EXIT_OK;
	} else if (status == TPU_OK) {
		exit_status = print_table(&history);
	} else {
		exit_status = tpu_cli_fail(&err);
	}
	tpu_job_clear(&job);
	return exit_status;
}
