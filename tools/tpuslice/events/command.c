/* tpuslice events: filters and follows the event log. */
#include <string.h>

#include "lib/base/clock.h"
#include "tools/tpuslice/events/source.h"

#define FOLLOW_MS 200
/* The watcher tells late of what happened while it was down. */
#define LATEST_TELLING_S 86400

struct filter {
	time_t since;
	time_t until;
	uint32_t job;
	struct tpu_host_choice hosts;
	uint32_t kinds; /* a bit for each */
};

static bool is_within(const struct filter *filter, time_t when)
{
	return when >= filter->since && when <= filter->until;
}

static bool passes(struct filter *filter, const struct tpu_event *event)
{
	return (filter->kinds ? filter->kinds >> event->kind & 1 : tpu_event_is_news(event)) &&
	       (is_within(filter, event->time) || is_within(filter, tpu_event_moment(event))) &&
	       (!filter->job || event->job == filter->job) &&
	       (!filter->hosts.n_chosen || tpu_host_choice_meets(&filter->hosts, event->hosts));
}

static enum tpu_status choose_kinds(const char *list, uint32_t *kinds, struct tpu_error *err)
{
	do {
		int length = (int)strcspn(list, ",");
		enum tpu_event_kind kind = 0;

		while (kind < TPU_EVENT_KIND_COUNT &&
		       (strncmp(tpu_event_kind_name(kind), list, length) != 0 ||
			tpu_event_kind_name(kind)[length]))
			kind++;
		if (kind == TPU_EVENT_KIND_COUNT)
			return tpu_fail(err, TPU_BAD_INPUT,
					"no kind of event is named \"%.*s\"; try fault, drain, "
					"restart or end",
					length < 40 ? length : 40, list);
		*kinds |= 1U << kind;
		list += length;
	} while (*list++);
	return TPU_OK;
}

/* "12_3" takes slurmctld to resolve; a plain number may be of a job that it has long forgotten. */
static enum tpu_status choose_job(const char *text, uint32_t *job, struct tpu_error *err)
{
	uint64_t number;

	if (!tpu_parse_number(text, UINT32_MAX, &number) || !number)
		return tpu_job_resolve(text, job, err);
	*job = number;
	return TPU_OK;
}

static enum tpu_status print_events(const char *directory, struct filter *filter, bool follows,
				    bool json, struct tpu_error *err)
{
	struct tpu_event_reader reader;
	struct tpu_event event = { 0 };
	enum tpu_status status = tpu_event_reader_open(&reader, directory, filter->since, err);

	while (status == TPU_OK && !ferror(stdout) &&
	       event.time - LATEST_TELLING_S <= filter->until) {
		if (tpu_event_reader_next(&reader, &event)) {
			if (passes(filter, &event))
				tpu_event_print(&event, json);
		} else if (reader.error.code) {
			status = tpu_fail(err, TPU_IO, "%s", reader.error.text);
		} else if (follows && time(NULL) <= filter->until) {
			fflush(stdout);
			tpu_sleep_ms(FOLLOW_MS);
		} else {
			break;
		}
	}
	tpu_event_reader_close(&reader);
	return status;
}

int tpu_command_events(int argc, char **argv)
{
	const char *since = NULL, *until = NULL, *job = NULL, *host = NULL, *kinds = NULL,
		   *log = NULL;
	bool follows = false, json = false;
	const struct tpu_cli_option options[] = {
		{ "since", "TIME", "from then on (the start of the log)", .text = &since },
		{ "until", "TIME", "up to then", .text = &until },
		{ "job", "JOB", "only that job's", .text = &job },
		{ "host", "HOSTS", "only those of these hosts or cubes", .text = &host },
		{ "kind", "KIND,...", "only these kinds, such as fault,drain", .text = &kinds },
		{ "follow", NULL, "then wait for new events, until interrupted", .flag = &follows },
		TPU_LOG_OPTION(&log),
		{ "json", NULL, "print a JSON object on each line", .flag = &json },
	};
	const struct tpu_cli_usage usage = {
		.description = "Show what happened to jobs, slices and hosts, and who ordered it. "
			       "Run it\non the controller, as root or SlurmUser.",
		.examples = "tpuslice events --since 02:50 --until 03:10\n"
			    "tpuslice events --job 1234\n"
			    "tpuslice events --since now --kind fault,hold --follow\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct filter filter = { .until = UINT32_MAX };
	struct tpu_cli_arguments arguments;
	enum tpu_status status;
	struct tpu_error err;
	char *directory;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (tpu_events_period(since, until, &filter.since, &filter.until, &err) != TPU_OK ||
	    (kinds && choose_kinds(kinds, &filter.kinds, &err) != TPU_OK))
		return tpu_cli_usage_error(argv[0], "%s", err.text);
	status = tpu_events_locate(log, &directory, &err);
	if (status == TPU_OK && job)
		status = choose_job(job, &filter.job, &err);
	if (status == TPU_OK && host)
		status = tpu_host_choice_add(&filter.hosts, host, !log, &err);
	if (status == TPU_OK)
		status = print_events(directory, &filter, follows, json, &err);
	tpu_host_ids_clear(&filter.hosts.ids);
	free(directory);
	return status == TPU_OK ? TPU_EXIT_OK : tpu_cli_fail(&err);
}
