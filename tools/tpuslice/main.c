/* The tpuslice command: finds the subcommand and runs it. */
#include <errno.h>
#include <slurm/slurm_version.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/model/config/generations.h"
#include "tools/tpuslice/cli.h"

struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary; /* NULL hides one that only Slurm or tpuslice itself runs */
};

static int help(int argc, char **argv);

static const struct command commands[] = {
	{ "status", tpu_command_status, "count the free slices of each shape, now and soon" },
	{ "map", tpu_command_map, "draw each pod's cubes, by health and use" },
	{ "why", tpu_command_why, "say what a pending job waits for" },
	{ "shape", tpu_command_shape, "check a shape or accelerator type, with no cluster" },
	{ "setup", tpu_command_setup, "write the files and steps that turn tpuslice on, or off" },
	{ "check", tpu_command_check, "find what is wrong with the set-up, and how to mend it" },
	{ "selftest", tpu_command_selftest, "try what tpuslice assumes, on the real fabric" },
	{ "history", tpu_command_history, "show a job's attempts, or a host's faults" },
	{ "move", tpu_command_move, "restart a running job on other hosts" },
	{ "events", tpu_command_events, "show what happened, and who ordered it" },
	{ "report", tpu_command_report, "show where the chip time went" },
	{ "metrics", tpu_command_metrics, "print metrics for Prometheus" },
	{ "drain", tpu_command_drain, "take hosts or cubes out of service" },
	{ "resume", tpu_command_resume, "bring them back" },
	{ "report-fault", tpu_command_report_fault, "treat hosts or cubes as broken" },
	{ "watch", tpu_command_watch, "keep Slurm in step with the fabric's health" },
	{ "discover", tpu_command_discover,
	  "write the inventory from the fabric, or show the drift" },
	{ "simulate", tpu_command_simulate, "replay jobs and faults through the placement code" },
	{ "elastic", tpu_command_elastic, "run a head job that outlives its slices" },
	{ "pathways", tpu_command_pathways, "the same, set up for Pathways" },
	{ "members", tpu_command_members, "show, or wait for, the slices of such a head" },
	{ "help", help, "show this text, or a subcommand's" },
};

static void print_help(FILE *out)
{
	fprintf(out, "Usage: tpuslice SUBCOMMAND [OPTION]...\n\n"
		     "See and manage the TPU slices of a Slurm cluster.\n\nSubcommands:\n");
	for (size_t i = 0; i < TPU_COUNT(commands); i++)
		if (commands[i].summary)
			fprintf(out, "  %-14s %s\n", commands[i].name, commands[i].summary);
	fprintf(out, "\nOptions:\n"
		     "  -h, --help     show this text\n"
		     "  -V, --version  show the release, and the Slurm it was built for\n"
		     "\nExamples:\n"
		     "  tpuslice status\n"
		     "  tpuslice map --watch\n"
		     "  tpuslice shape v5p-1024\n"
		     "\nExit status: 0 fine, 1 refused or failed, 2 bad usage.\n");
}

static int print_version(void)
{
	printf("tpuslice %s (built for Slurm %d.%02d.%d)\n", TPU_VERSION,
	       SLURM_VERSION_MAJOR(SLURM_VERSION_NUMBER), SLURM_VERSION_MINOR(SLURM_VERSION_NUMBER),
	       SLURM_VERSION_MICRO(SLURM_VERSION_NUMBER));
	return TPU_EXIT_OK;
}

static int run_subcommand(int argc, char **argv)
{
	struct tpu_suggestion suggestion = { .typed = argv[0] };

	for (size_t i = 0; i < TPU_COUNT(commands); i++) {
		if (strcmp(argv[0], commands[i].name) == 0)
			return commands[i].run(argc, argv);
		if (commands[i].summary)
			tpu_suggestion_offer(&suggestion, commands[i].name);
	}
	if (suggestion.best)
		return tpu_cli_usage_error("", "unknown subcommand '%.40s' (did you mean %s?)",
					   argv[0], suggestion.best);
	return tpu_cli_usage_error("", "unknown subcommand '%.40s'", argv[0]);
}

static int help(int argc, char **argv)
{
	if (argc > 1 && argv[1][0] != '-')
		return run_subcommand(2, (char *[]){ argv[1], "--help", NULL });
	print_help(stdout);
	return TPU_EXIT_OK;
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return TPU_EXIT_USAGE;
	}
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
		return help(argc - 1, argv + 1);
	if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0)
		return print_version();
	tpu_generations_learn();
	return run_subcommand(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
	int exit_status = dispatch(argc, argv);

	if (fflush(stdout) != 0 || ferror(stdout)) {
		fprintf(stderr, "tpuslice: cannot write the output: %s\n", strerror(errno));
		return TPU_EXIT_FAILED;
	}
	return exit_status;
}
