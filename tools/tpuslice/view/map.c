/* tpuslice map: a picture of each pod. */
#include <string.h>

#include "tools/tpuslice/view/cubes.h"

struct settings {
	bool as_json;
	bool as_html;
	enum tpu_map_style style;
};

static void draw(struct tpu_view *view, const void *context)
{
	const struct settings *settings = context;

	if (settings->as_json)
		tpu_draw_cubes_json(view);
	else if (settings->as_html)
		tpu_draw_cubes_html(view);
	else
		tpu_draw_cubes_text(view, settings->style);
}

static bool parse_style(const char *name, enum tpu_map_style *style)
{
	static const char *const names[] = {
		[TPU_MAP_ROWS] = "rows",
		[TPU_MAP_COLUMNS] = "columns",
		[TPU_MAP_DENSE] = "dense",
		[TPU_MAP_AUTO] = "auto",
	};

	for (*style = 0; *style < TPU_COUNT(names); ++*style)
		if (strcmp(name, names[*style]) == 0)
			return true;
	return false;
}

int tpu_command_map(int argc, char **argv)
{
	struct settings settings = { 0 };
	struct tpu_view_request request = {
		.interval_s = TPU_DEFAULT_INTERVAL_S,
		.draw = draw,
		.settings = &settings,
	};
	const char *style = "auto";
	const struct tpu_cli_option options[] = {
		{ "style", "STYLE", "rows, columns or dense (default: the first that fits)",
		  .text = &style },
		TPU_WATCH_OPTIONS(&request),
		{ "html", NULL, "print a self-contained web page", .flag = &settings.as_html },
		TPU_JSON_OPTION(&settings.as_json),
	};
	const struct tpu_cli_usage usage = {
		.operands = "[POD | CUBE | HOST]",
		.max_operands = 1,
		.description =
			"Draw each cube's hosts, in tree order, by health and use. For one cube,\n"
			"or a host's cube, draw every partition.",
		.examples = "tpuslice map --watch\n"
			    "tpuslice map c0\n"
			    "tpuslice map --html > map.html\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (!parse_style(style, &settings.style))
		return tpu_cli_usage_error(argv[0], "--style is rows, columns, dense or auto");
	if (settings.as_html && (settings.as_json || request.watch))
		return tpu_cli_usage_error(argv[0], "--html goes with neither --json nor --watch");
	request.name = arguments.operands[0];
	return tpu_view_run(argv[0], &request);
}
