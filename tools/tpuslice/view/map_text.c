/* The map for a terminal. Symbols say everything; colour only helps. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/timestamp.h"
#include "tools/tpuslice/view/cubes.h"

#define N_LETTERS 26
#define LEGEND_WIDTH 79
#define RESERVED_LINES 4 /* the legend and the shell's prompt */
#define DENSE_STEP 2

struct symbol {
	char text[2];
	const char *style;
	const char *meaning;
};

static const struct symbol use_symbols[TPU_USE_KINDS] = {
	[TPU_USE_FREE] = { ".", "32", "free" },
	[TPU_USE_SPARE] = { "_", "32", "spare" },
	[TPU_USE_KEPT] = { "^", "33", "kept for a job" },
	[TPU_USE_RESERVED] = { "=", "33", "reserved" },
	[TPU_USE_FOREIGN] = { "?", "1;33", "foreign slice" },
	[TPU_USE_RELEASING] = { "~", "2", "releasing" },
	[TPU_USE_FORMING] = { "+", "1", "forming" },
	[TPU_USE_RUNNING] = { "#", "34", "hidden job" },
	[TPU_USE_MIXED] = { ":", NULL, "mixed" },
};

static const struct symbol health_symbols[TPU_HEALTH_KINDS] = {
	[TPU_HEALTH_GOOD] = { " ", NULL, NULL },
	[TPU_HEALTH_REROUTED] = { "%", "1;33", "degraded cube" },
	[TPU_HEALTH_ENDING] = { "@", "1;33", "maintenance ahead" },
	[TPU_HEALTH_DRAINED] = { "!", "1;31", "drained" },
	[TPU_HEALTH_DOWN] = { "*", "1;31", "down" },
	[TPU_HEALTH_ABSENT] = { "-", "2", "absent" },
};

static const struct symbol warm_symbol = { ",", "1;32", "free and warm" };
static const struct symbol job_symbol = { "a", NULL, "a job" };

struct map {
	struct tpu_view *view;
	int name_width;
	uint32_t *ranks; /* of each job, from 1, in the order first drawn; 0 before that */
	uint32_t n_ranked;
	bool drawn[128]; /* the symbols that the legend must explain */
};

static void put_symbol(struct map *map, const struct symbol *symbol)
{
	map->drawn[(int)symbol->text[0]] = true;
	tpu_view_paint(map->view, symbol->style, symbol->text);
}

/* Letters go round, so two jobs that share one are far apart. */
static struct symbol letter_of(struct map *map, const struct tpu_job *job)
{
	static const char *const styles[] = { "36", "35", "34", "1;36", "1;35" };
	uint32_t *rank = &map->ranks[job - map->view->snapshot->jobs.items];

	if (!*rank)
		*rank = ++map->n_ranked;
	return (struct symbol){
		.text = { (char)('a' + (*rank - 1) % N_LETTERS) },
		.style = styles[(*rank - 1) % TPU_COUNT(styles)],
	};
}

static struct symbol symbol_of(struct map *map, const struct tpu_partition *partition)
{
	if (!tpu_health_is_usable(partition->health))
		return health_symbols[partition->health];
	if (partition->use == TPU_USE_RUNNING && partition->job)
		return letter_of(map, partition->job);
	return partition->warm ? warm_symbol : use_symbols[partition->use];
}

/* Ends with one more character, for what ails the cube without stopping it. */
static void draw_hosts(struct map *map, uint32_t cube, uint32_t step)
{
	const struct tpu_snapshot *snapshot = map->view->snapshot;
	const struct tpu_inventory *inventory = map->view->inventory;
	bool is_static = inventory->pods[inventory->cubes[cube].pod].fabric == TPU_FABRIC_STATIC;
	enum tpu_health warning =
		snapshot->board->cubes[cube].degraded ? TPU_HEALTH_REROUTED : TPU_HEALTH_GOOD;

	for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place += step) {
		struct tpu_partition partition =
			tpu_partition_of(snapshot, cube * TPU_CUBE_HOSTS + place, step);
		struct symbol symbol = symbol_of(map, &partition);

		if (partition.health == TPU_HEALTH_ENDING)
			warning = TPU_HEALTH_ENDING;
		/* Fixed slices need not fill a row. */
		if (is_static && !inventory->hosts[partition.first_host].name)
			symbol = health_symbols[TPU_HEALTH_GOOD];
		put_symbol(map, &symbol);
	}
	put_symbol(map, &health_symbols[warning]);
}

static void end_line(struct tpu_text *out)
{
	while (out->length && out->data[out->length - 1] == ' ')
		out->length--;
	tpu_text_append(out, "\n", 1);
}

static void note_hosts(struct map *map, uint32_t index, struct tpu_text *notes)
{
	const struct tpu_host_view *hosts = &map->view->snapshot->hosts[index * TPU_CUBE_HOSTS];
	uint32_t n_out = 0;

	for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++) {
		const struct tpu_host_view *host = &hosts[place];

		if (host->node && !tpu_health_is_usable(host->health) && !n_out++)
			tpu_text_printf(notes, "; %s %s%s%s", host->node->name,
					tpu_health_names[host->health],
					*host->node->reason ? ": " : "", host->node->reason);
	}
	if (n_out > 1)
		tpu_text_printf(notes, " (and %u more)", n_out - 1);
	for (uint32_t place = 0; place < TPU_CUBE_HOSTS; place++) {
		const struct tpu_job *job = hosts[place].job;
		uint32_t first = 0;

		while (hosts[first].job != job)
			first++;
		if (!job || first < place)
			continue;
		tpu_text_printf(notes, "; %s=",
				hosts[place].use == TPU_USE_RUNNING
					? letter_of(map, job).text
					: use_symbols[hosts[place].use].text);
		tpu_view_describe_job(map->view, job, notes);
	}
}

static void draw_notes(struct map *map, uint32_t index, size_t width)
{
	const struct tpu_cube *cube = &map->view->inventory->cubes[index];
	struct tpu_text notes = { 0 };

	note_hosts(map, index, &notes);
	if (cube->spot)
		tpu_text_printf(&notes, "; Spot");
	if (cube->end_time)
		tpu_text_printf(&notes, "; until %s", tpu_timestamp_format(cube->end_time).text);
	if (notes.length > width + 1 && width > strlen(" ..."))
		tpu_copy(notes.data + width + 1 - strlen("..."), sizeof("..."), "...");
	if (notes.length) {
		tpu_make_printable(notes.data);
		tpu_text_printf(&map->view->out, "%s", notes.data + strlen(";"));
	}
	tpu_text_clear(&notes);
}

static uint32_t cube_width(const struct map *map, enum tpu_map_style style)
{
	if (style == TPU_MAP_DENSE)
		return TPU_CUBE_HOSTS / DENSE_STEP + 1;
	return (uint32_t)map->name_width + 1 + TPU_CUBE_HOSTS + 2;
}

static uint32_t cubes_per_line(const struct map *map, enum tpu_map_style style)
{
	uint32_t width = map->view->n_columns == UINT32_MAX ? 80 : map->view->n_columns;
	uint32_t label = style == TPU_MAP_DENSE ? (uint32_t)map->name_width + 1 : 0;

	if (style == TPU_MAP_ROWS || width < label + cube_width(map, style))
		return 1;
	return (width - label) / cube_width(map, style);
}

/* The most telling style that shows all pods at once, else that shows the largest alone. */
static enum tpu_map_style choose_style(const struct map *map)
{
	const struct tpu_view *view = map->view;
	enum tpu_map_style fits_one = TPU_MAP_DENSE;

	for (enum tpu_map_style style = TPU_MAP_ROWS; style <= TPU_MAP_DENSE; style++) {
		uint32_t per_line = cubes_per_line(map, style);
		uint32_t tallest = 0;
		uint32_t height = 0;

		for (uint32_t i = view->first_pod; i < view->end_pod; i++) {
			uint32_t n_lines =
				1 + (view->inventory->pods[i].n_cubes + per_line - 1) / per_line;

			height += n_lines;
			tallest = n_lines > tallest ? n_lines : tallest;
		}
		if (height + RESERVED_LINES <= view->n_lines)
			return style;
		if (tallest + RESERVED_LINES <= view->n_lines && style < fits_one)
			fits_one = style;
	}
	return fits_one;
}

static void draw_title(struct tpu_view *view, const struct tpu_pod *pod, enum tpu_map_style style)
{
	uint32_t count = pod->n_fixed ? pod->n_fixed : pod->n_cubes;

	tpu_view_paint(view, "1", pod->name);
	tpu_text_printf(&view->out, ": %s, %u %s%s%s\n", pod->generation->name, count,
			pod->n_fixed ? "fixed slice" : "cube", tpu_plural(count),
			style == TPU_MAP_DENSE ? ", two hosts to a character" : "");
}

static void draw_pod(struct map *map, const struct tpu_pod *pod, enum tpu_map_style style)
{
	struct tpu_view *view = map->view;
	uint32_t per_line = cubes_per_line(map, style);

	draw_title(view, pod, style);
	for (uint32_t i = 0; i < pod->n_cubes; i++) {
		uint32_t cube = pod->first_cube + i;

		if (style != TPU_MAP_DENSE || i % per_line == 0)
			tpu_text_printf(&view->out, "%s%-*s ", i % per_line ? " " : "",
					map->name_width, view->inventory->cubes[cube].name);
		draw_hosts(map, cube, style == TPU_MAP_DENSE ? DENSE_STEP : 1);
		if (style == TPU_MAP_ROWS)
			draw_notes(map, cube, view->n_columns - cube_width(map, style));
		if ((i + 1) % per_line == 0 || i + 1 == pod->n_cubes)
			end_line(&view->out);
	}
}

/* A line for each size, on which a partition is as wide as its hosts. */
static void draw_tree(struct map *map)
{
	struct tpu_view *view = map->view;
	struct tpu_partition partitions[TPU_MAX_PARTITIONS];
	size_t n_partitions = tpu_cube_partitions(view->snapshot, view->cube, partitions);

	tpu_view_paint(view, "1", view->inventory->cubes[view->cube].name);
	draw_notes(map, view->cube, UINT32_MAX);
	for (size_t i = 0; i < n_partitions; i++) {
		const struct tpu_partition *partition = &partitions[i];
		uint32_t n_hosts =
			partition->n_hosts < TPU_CUBE_HOSTS ? partition->n_hosts : TPU_CUBE_HOSTS;
		struct symbol symbol = symbol_of(map, partition);

		if (!i || !tpu_shape_equal(partition->shape, partition[-1].shape))
			tpu_text_printf(&view->out, "\n%-9s",
					tpu_shape_name(partition->shape).text);
		tpu_text_printf(&view->out, "[");
		if (partition->health != TPU_HEALTH_GOOD)
			put_symbol(map, &health_symbols[partition->health]);
		for (uint32_t n = partition->health != TPU_HEALTH_GOOD; n < 4 * n_hosts - 2; n++)
			put_symbol(map, &symbol);
		tpu_text_printf(&view->out, "]");
	}
	end_line(&view->out);
}

static void explain(struct map *map, const struct symbol *symbol, size_t *column)
{
	size_t width;

	if (!symbol->meaning || !map->drawn[(int)symbol->text[0]])
		return;
	width = strlen("x ") + strlen(symbol->meaning) + strlen("  ");
	if (*column + width > LEGEND_WIDTH) {
		end_line(&map->view->out);
		*column = 0;
	}
	*column += width;
	put_symbol(map, symbol);
	tpu_text_printf(&map->view->out, " %s  ", symbol->meaning);
}

static void draw_legend(struct map *map)
{
	size_t column = 0;

	map->drawn['a'] = map->n_ranked;
	explain(map, &job_symbol, &column);
	explain(map, &warm_symbol, &column);
	for (size_t i = 0; i < TPU_COUNT(use_symbols); i++)
		explain(map, &use_symbols[i], &column);
	for (size_t i = 0; i < TPU_COUNT(health_symbols); i++)
		explain(map, &health_symbols[i], &column);
	end_line(&map->view->out);
}

void tpu_draw_cubes_text(struct tpu_view *view, enum tpu_map_style style)
{
	const struct tpu_pod *pods = view->inventory->pods;
	struct map map = {
		.view = view,
		.ranks = tpu_alloc(view->snapshot->jobs.count + 1, sizeof(*map.ranks)),
	};

	for (uint32_t cube = pods[view->first_pod].first_cube;
	     cube < tpu_view_end_cube(view, &pods[view->end_pod - 1]); cube++) {
		int width = (int)strlen(view->inventory->cubes[cube].name);

		map.name_width = width > map.name_width ? width : map.name_width;
	}
	if (style == TPU_MAP_AUTO)
		style = choose_style(&map);
	if (view->one_cube)
		draw_tree(&map);
	else
		for (uint32_t i = view->first_pod; i < view->end_pod; i++)
			draw_pod(&map, &pods[i], style);
	draw_legend(&map);
	free(map.ranks);
}
