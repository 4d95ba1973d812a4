/* tpuslice watch: becomes the active watcher, and runs rounds until it is told to stop. */
#include <signal.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/watch/watcher.h"

#define START_RETRY_MS 1000

static volatile sig_atomic_t stopping;

static void stop(int signal_number)
{
	(void)signal_number;
	stopping = 1;
}

/* A call to a slurmctld that is down is slow, so a second signal ends the process at once. */
static void handle_signals(void)
{
	struct sigaction action = { .sa_handler = stop, .sa_flags = SA_RESETHAND };

	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGINT, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

static enum tpu_status try_to_start(struct tpu_watcher *watcher, struct tpu_error *err)
{
	enum tpu_status status = tpu_slurm_init(err);
	uid_t slurm_user;

	if (status != TPU_OK)
		return TPU_BAD_INPUT;
	if (!watcher->site.config)
		status = tpu_watch_configure(watcher, err);
	if (status != TPU_OK || watcher->report_only)
		return status;
	slurm_user = watcher->site.controller.slurm_user;
	if (geteuid() != 0 && geteuid() != slurm_user)
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"only root and SlurmUser can drain hosts; others can use --report-only");
	return tpu_watch_take_lock(watcher, err);
}

/* Waits for slurmctld to come up, and for another watcher to go. */
static enum tpu_status start(struct tpu_watcher *watcher, struct tpu_error *err)
{
	enum tpu_status told = TPU_OK;
	enum tpu_status status;

	while ((status = try_to_start(watcher, err)) != TPU_OK) {
		if (watcher->once || (status != TPU_IO && status != TPU_CONFLICT))
			return status;
		if (status != told)
			fprintf(stderr, "%s; waiting\n", err->text);
		told = status;
		tpu_sleep_ms(START_RETRY_MS);
		if (stopping)
			return TPU_OK;
	}
	watcher->beat = (struct tpu_heartbeat){ .start_time = time(NULL), .pid = getpid() };
	gethostname(watcher->beat.host, sizeof(watcher->beat.host) - 1);
	tpu_watch_notify(watcher);
	tpu_watch_start_recording(watcher);
	tpu_watch_load_past_faults(watcher);
	tpu_watch_log(watcher, "watching %u cube%s%s", watcher->site.config->inventory.n_cubes,
		      tpu_plural(watcher->site.config->inventory.n_cubes),
		      watcher->report_only ? ", changing nothing" : "");
	return TPU_OK;
}

static enum tpu_status run_once(struct tpu_watcher *watcher, struct tpu_error *err)
{
	tpu_watch_run_round(watcher);
	tpu_watch_collect_errands(watcher, true);
	tpu_watch_save(watcher);
	for (size_t i = 0; i < TPU_TROUBLES; i++)
		if (watcher->beat.troubles[i].code != TPU_OK)
			return tpu_fail(err, TPU_IO, "the round is incomplete: %s",
					watcher->beat.troubles[i].text);
	return TPU_OK;
}

static void run_until_stopped(struct tpu_watcher *watcher)
{
	while (!stopping) {
		int64_t next_ms = tpu_now_ms() + watcher->site.config->probe_interval_ms;

		tpu_watch_follow_config(watcher);
		tpu_watch_run_round(watcher);
		tpu_watch_collect_errands(watcher, false);
		tpu_watch_notify(watcher);
		tpu_watch_save(watcher);
		if (!stopping && next_ms > tpu_now_ms())
			tpu_sleep_ms(next_ms - tpu_now_ms());
	}
}

int tpu_command_watch(int argc, char **argv)
{
	struct tpu_watcher watcher = { 0 };
	const struct tpu_cli_option options[] = {
		{ .name = "report-only",
		  .help = "say what would be done, and change nothing",
		  .flag = &watcher.report_only },
		{ .name = "once",
		  .help = "survey every cube once, then end",
		  .flag = &watcher.once },
		{ .name = "json",
		  .help = "print each event as JSON, on standard output",
		  .flag = &watcher.json },
	};
	const struct tpu_cli_usage usage = {
		.description =
			"Keeps Slurm in step with the fabric: drains broken hosts, resumes\n"
			"repaired ones, starts the recovery of jobs and removes orphaned slices.\n"
			"Run it beside slurmctld. A second watcher waits until the first has\n"
			"gone.",
		.examples = "systemctl enable --now tpuslice-watch\n"
			    "tpuslice watch --report-only --once\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;
	enum tpu_status status;
	struct tpu_error err;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	handle_signals();
	status = start(&watcher, &err);
	if (status == TPU_OK && watcher.once)
		status = run_once(&watcher, &err);
	else if (status == TPU_OK)
		run_until_stopped(&watcher);
	tpu_watch_clear(&watcher);
	return status == TPU_OK ? TPU_EXIT_OK : tpu_cli_fail(&err);
}
