#include "tools/tpuslice/cli.h"

#include <assert.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"

#define FIRST_OPTION_ID 256 /* above every short option */

enum tpu_exit tpu_cli_fail(const struct tpu_error *err)
{
	fprintf(stderr, "tpuslice: %s\n", err->text);
	return TPU_EXIT_FAILED;
}

enum tpu_exit tpu_cli_usage_error(const char *command, const char *format, ...)
{
	char text[TPU_ERROR_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	tpu_make_printable(text);
	fprintf(stderr, "tpuslice: %s; see 'tpuslice %s%s--help'\n", text, command,
		*command ? " " : "");
	return TPU_EXIT_USAGE;
}

enum tpu_exit tpu_cli_print_json(struct json_object *value)
{
	puts(tpu_json_text(value));
	json_object_put(value);
	return TPU_EXIT_OK;
}

static void print_help(const char *command, const struct tpu_cli_usage *usage)
{
	printf("Usage: tpuslice %s [OPTION]...%s%s\n\n%s\n\nOptions:\n", command,
	       usage->operands ? " " : "", usage->operands ? usage->operands : "",
	       usage->description);
	for (size_t i = 0; i < usage->n_options; i++) {
		const struct tpu_cli_option *option = &usage->options[i];
		char form[64];

		snprintf(form, sizeof(form), "--%s %s", option->name,
			 option->value ? option->value : "");
		printf("  %-22s %s\n", form, option->help);
	}
	printf("  %-22s %s\n", "-h, --help", "show this help");
	if (!usage->examples)
		return;
	printf("\nExamples:\n");
	for (const char *line = usage->examples; *line;) {
		int length = (int)strcspn(line, "\n");

		printf("  %.*s\n", length, line);
		line += length + (line[length] == '\n');
	}
}

static enum tpu_exit refuse_option(char **argv, const struct tpu_cli_usage *usage)
{
	struct tpu_suggestion suggestion;
	char typed[64];

	if (optopt >= FIRST_OPTION_ID) {
		const struct tpu_cli_option *option = &usage->options[optopt - FIRST_OPTION_ID];

		return tpu_cli_usage_error(argv[0], "--%s %s", option->name,
					   option->flag ? "takes no value" : "needs a value");
	}
	if (optopt)
		return tpu_cli_usage_error(argv[0], "unknown option -%c", optopt);
	tpu_copy(typed, sizeof(typed), argv[optind - 1] + strlen("--"));
	typed[strcspn(typed, "=")] = '\0';
	suggestion = (struct tpu_suggestion){ .typed = typed };
	for (size_t i = 0; i < usage->n_options; i++)
		tpu_suggestion_offer(&suggestion, usage->options[i].name);
	if (suggestion.best)
		return tpu_cli_usage_error(argv[0], "unknown option --%s (did you mean --%s?)",
					   typed, suggestion.best);
	return tpu_cli_usage_error(argv[0], "unknown option --%s", typed);
}

static enum tpu_exit store_option(const char *command, const struct tpu_cli_option *option)
{
	uint64_t number;

	if (option->flag)
		*option->flag = true;
	else if (option->text)
		*option->text = optarg;
	else if (tpu_parse_number(optarg, UINT32_MAX, &number))
		*option->number = (uint32_t)number;
	else
		return tpu_cli_usage_error(command, "--%s takes a whole number, not '%.40s'",
					   option->name, optarg);
	return TPU_EXIT_OK;
}

static enum tpu_exit check_operands(const char *command, const struct tpu_cli_usage *usage,
				    const struct tpu_cli_arguments *arguments)
{
	if (arguments->n_operands < usage->min_operands)
		return tpu_cli_usage_error(command, "%s needs %s", command, usage->operands);
	if (arguments->n_operands > usage->max_operands)
		return tpu_cli_usage_error(command, "unexpected argument '%.40s'",
					   arguments->operands[usage->max_operands]);
	return TPU_EXIT_OK;
}

bool tpu_cli_parse(int argc, char **argv, const struct tpu_cli_usage *usage,
		   struct tpu_cli_arguments *arguments)
{
	struct option known[TPU_MAX_OPTIONS + 2] = { { .name = "help", .val = 'h' } };
	int id;

	assert(usage->n_options <= TPU_MAX_OPTIONS);
	for (size_t i = 0; i < usage->n_options; i++)
		known[i + 1] = (struct option){
			.name = usage->options[i].name,
			.has_arg = usage->options[i].flag ? no_argument : required_argument,
			.val = FIRST_OPTION_ID + (int)i,
		};
	*arguments = (struct tpu_cli_arguments){ 0 };
	opterr = 0;
	optind = 0;
	while ((id = getopt_long(argc, argv, usage->options_first ? "+h" : "h", known, NULL)) >=
	       0) {
		if (id == 'h') {
			print_help(argv[0], usage);
			return false;
		}
		arguments->exit_status =
			id == '?' ? refuse_option(argv, usage)
				  : store_option(argv[0], &usage->options[id - FIRST_OPTION_ID]);
		if (arguments->exit_status != TPU_EXIT_OK)
			return false;
	}
	arguments->operands = argv + optind;
	arguments->n_operands = argc - optind;
	arguments->exit_status = check_operands(argv[0], usage, arguments);
	return arguments->exit_status == TPU_EXIT_OK;
}
