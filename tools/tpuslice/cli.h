/* What every subcommand shares: options and --help from one table, errors and JSON output. */
#pragma once

#include "lib/base/json.h"
#include "tools/tpuslice/command.h"

#define TPU_MAX_OPTIONS 32

/* Exactly one of flag, text and number is set; it is left alone if the option is not given. */
struct tpu_cli_option {
	const char *name;  /* without dashes */
	const char *value; /* what --help calls the value; NULL for a flag */
	const char *help;
	bool *flag;
	const char **text;
	uint32_t *number;
};

#define TPU_JSON_OPTION(variable)                                                                  \
	{                                                                                          \
		.name = "json", .help = "print JSON", .flag = (variable)                           \
	}

struct tpu_cli_usage {
	const char *operands; /* "JOB"; NULL for none */
	int min_operands;
	int max_operands;
	bool options_first; /* all that follows the first operand is operands, as in a command line
			     */
	const char *description;
	const char *examples; /* whole command lines, each ending in a newline */
	const struct tpu_cli_option *options;
	size_t n_options;
};

struct tpu_cli_arguments {
	char **operands; /* within argv, so NULL follows the last */
	int n_operands;
	enum tpu_exit exit_status;
};

/*
 * False if the subcommand is not to run, because --help or a usage error has been printed; it then
 * returns arguments->exit_status.
 */
bool tpu_cli_parse(int argc, char **argv, const struct tpu_cli_usage *usage,
		   struct tpu_cli_arguments *arguments);

/* Each prints one line on standard error and returns the exit status that goes with it. */
enum tpu_exit tpu_cli_fail(const struct tpu_error *err);
enum tpu_exit tpu_cli_usage_error(const char *command, const char *format, ...) TPU_PRINTF(2);

/* Prints and releases value. */
enum tpu_exit tpu_cli_print_json(struct json_object *value);
