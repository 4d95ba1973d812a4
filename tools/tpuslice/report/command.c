/* tpuslice report: every chip-hour of a period, in exactly one class. */
#include <string.h>
#include <sys/param.h>

#include "tools/tpuslice/events/source.h"
#include "tools/tpuslice/report/output.h"

#define DEFAULT_PERIOD_S (7 * 86400L)

/* 0 if a word of the list is no key. */
static unsigned choose_keys(const char *list)
{
	unsigned keys = 0;

	do {
		size_t length = strcspn(list, ",");
		enum tpu_key key = 0;

		while (key < TPU_KEYS && (strncmp(tpu_key_names[key], list, length) != 0 ||
					  tpu_key_names[key][length]))
			key++;
		if (key == TPU_KEYS || key == TPU_BY_NAME)
			return 0;
		keys |= 1U << key | (key == TPU_BY_JOB) << TPU_BY_NAME;
		list += length;
	} while (*list++);
	return keys;
}

static enum tpu_status choose_period(const char *since, const char *until,
				     struct tpu_report *report, struct tpu_error *err)
{
	report->until = time(NULL);
	if (tpu_events_period(since, until, &report->since, &report->until, err) != TPU_OK)
		return err->code;
	report->until = MIN(report->until, time(NULL));
	report->starts_with_record = !since;
	if (!since)
		report->since = MAX(0, report->until - DEFAULT_PERIOD_S);
	if (report->since > report->until)
		return tpu_fail(err, TPU_BAD_INPUT, "--since is in the future");
	return TPU_OK;
}

int tpu_command_report(int argc, char **argv)
{
	const char *since = NULL, *until = NULL, *by = "account", *log = NULL;
	bool html = false, csv = false, json = false;
	const struct tpu_cli_option options[] = {
		{ "since", "TIME", "from then on (a week before --until)", .text = &since },
		{ "until", "TIME", "up to then (now)", .text = &until },
		{ "by", "KEY,...", "account (default), user, job, shape or cause", .text = &by },
		{ "html", NULL, "print one web page, with charts", .flag = &html },
		{ "csv", NULL, "print the table for a spreadsheet", .flag = &csv },
		TPU_LOG_OPTION(&log),
		TPU_JSON_OPTION(&json),
	};
	const struct tpu_cli_usage usage = {
		.description = "Show where the chip time went, whose it was, and which hosts fail "
			       "most.\nRun it on the controller, as root or SlurmUser.",
		.examples = "tpuslice report --by account,cause\n"
			    "tpuslice report --since 2027-01-01 --until 2027-02-01 --html "
			    ">january.html\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;
	struct tpu_report report = { 0 };
	struct tpu_text out = { 0 };
	enum tpu_status status;
	struct tpu_error err;
	char *directory;
	unsigned keys;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	keys = choose_keys(by);
	if (!keys)
		return tpu_cli_usage_error(argv[0],
					   "--by takes account, user, job, shape or cause");
	if (html + csv + json > 1)
		return tpu_cli_usage_error(argv[0], "give only one of --html, --csv and --json");
	if (choose_period(since, until, &report, &err) != TPU_OK)
		return tpu_cli_usage_error(argv[0], "%s", err.text);
	report.by_job = keys & 1 << TPU_BY_JOB;
	status = tpu_events_locate(log, &directory, &err);
	if (status == TPU_OK)
		status = tpu_report_load(&report, directory, &err);
	if (status == TPU_OK)
		(html   ? tpu_report_html
		 : csv  ? tpu_report_csv
		 : json ? tpu_report_json
			: tpu_report_text)(&report, keys, &out);
	fputs(tpu_text_peek(&out), stdout);
	tpu_text_clear(&out);
	tpu_report_clear(&report);
	free(directory);
	return status == TPU_OK ? TPU_EXIT_OK : tpu_cli_fail(&err);
}
