/* tpuslice elastic: a head job that outlives its slices. */
#include <string.h>

#include "lib/node/fence/fence.h"
#include "tools/tpuslice/elastic/head.h"
#include "tools/tpuslice/elastic/resize.h"

static int be_head(const struct tpu_elastic_options *options, const char *worker)
{
	static struct tpu_head head; /* too large for the stack */
	struct tpu_error err;
	enum tpu_status status = tpu_head_open(&head, options, NULL, &err);

	if (status == TPU_OK)
		status = tpu_head_gather(&head, worker, &err);
	if (status == TPU_OK)
		status = tpu_head_work(&head, &err);
	return tpu_head_close(&head, status, &err);
}

int tpu_command_elastic(int argc, char **argv)
{
	const char *worker = "";
	const char *restart = "on-failure";
	struct tpu_elastic_options options;
	const struct tpu_cli_option own[] = {
		{ "worker", "COMMAND", "the shell command for every host of every slice",
		  .text = &worker },
		{ "restart", "WHEN", "on-failure, or always: replace a slice that exits with 0 too",
		  .text = &restart },
		{ "head-ports", "PORTS", "of the head, that only the job may reach (8000,8001)",
		  .text = &options.head_ports },
		{ "slice-ports", "PORTS", "likewise, of the slices' hosts (9000-9007)",
		  .text = &options.slice_ports },
	};
	const struct tpu_cli_usage usage = {
		.operands = "[COMMAND]...",
		.description =
			"Keep MIN to MAX slices running, each as a job of its own, and run\n"
			"COMMAND once MIN do. A lost slice comes back under its id while COMMAND\n"
			"goes on. When the head ends, so do the slices. Inside a job this process\n"
			"is the head; elsewhere it submits one.\n"
			"'tpuslice elastic resize JOB MIN-MAX' changes the range of a running "
			"head.",
		.examples =
			"tpuslice elastic --tpu-topology=4x4x4 --tpu-slices=2-4 \\\n"
			"    --worker='python worker.py' python head.py\n"
			"tpuslice elastic --tpu-topology=2x2x1 --tpu-slices=1-8 --worker=./serve\n"
			"tpuslice elastic resize 42 2-6\n",
		.options = own,
		.n_options = TPU_COUNT(own),
	};
	enum tpu_exit exit_status;
	struct tpu_error err;

	if (argc > 1 && strcmp(argv[1], "resize") == 0)
		return tpu_resize_command(argc, argv);
	if (!tpu_elastic_parse(argc, argv, &usage, &options, &exit_status))
		return exit_status;
	if (!*worker)
		return tpu_cli_usage_error(argv[0], "--worker must say what the slices run");
	options.limits.restarts_always = strcmp(restart, "always") == 0;
	if (!options.limits.restarts_always && strcmp(restart, "on-failure") != 0)
		return tpu_cli_usage_error(argv[0], "--restart is on-failure or always");
	/* A server with no requests is silent, whatever the site's DefaultWatchdog. */
	if (options.limits.restarts_always && !options.request.watchdog_s)
		options.request.watchdog_s = TPU_NO_WATCHDOG;
	if (tpu_fence_check_ports(options.head_ports, &err) ||
	    tpu_fence_check_ports(options.slice_ports, &err))
		return tpu_cli_fail(&err);
	return tpu_head_is_here() ? be_head(&options, worker)
				  : (int)tpu_submit_head(&options, NULL);
}
