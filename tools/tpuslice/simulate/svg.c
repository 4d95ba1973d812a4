/* The study as a picture: utilisation, and under it the waits by size or a sweep's restarts. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tools/tpuslice/simulate/study.h"

#define WIDTH 800
#define MARGIN 20
#define PLOT_LEFT 120
#define PLOT_WIDTH 520
#define PLOT_HEIGHT 240
#define LINE_HEIGHT 18
#define BAR_PITCH 24
#define GRID_COLOUR "#ddd"
#define LEAST_WAIT_H 0.1
#define MIN_LABEL_GAP 26

/* Distinct also to the colour-blind. */
static const char *const colours[TPU_POLICIES] = { "#0072b2", "#d55e00", "#009e73", "#777" };

struct canvas {
	struct tpu_text body;
	double top; /* of what is drawn next */
};

static void write_at(struct canvas *canvas, double x, double y, const char *anchor)
{
	tpu_text_printf(&canvas->body, "<text x='%.1f' y='%.1f' text-anchor='%s'>", x, y, anchor);
}

#define label(canvas, x, y, anchor, format, ...)                                                   \
	(write_at(canvas, x, y, anchor),                                                           \
	 tpu_text_printf(&(canvas)->body, format "</text>\n", __VA_ARGS__))

static void draw_line(struct canvas *canvas, double x1, double y1, double x2, double y2)
{
	tpu_text_printf(&canvas->body,
			"<path d='M%.1f %.1fL%.1f %.1f' stroke='" GRID_COLOUR "'/>\n", x1, y1, x2,
			y2);
}

static void draw_heading(struct canvas *canvas, const char *text)
{
	canvas->top += 2 * LINE_HEIGHT;
	label(canvas, MARGIN, canvas->top, "start", "<tspan font-weight='bold'>%s</tspan>", text);
	canvas->top += LINE_HEIGHT;
}

static void draw_scenario(struct canvas *canvas, const struct tpu_study *study)
{
	struct tpu_text words = { 0 };

	tpu_study_describe(study, &words);
	for (const char *line = tpu_text_peek(&words), *end; (end = strchr(line, '\n'));
	     line = end + 1) {
		canvas->top += LINE_HEIGHT;
		label(canvas, MARGIN, canvas->top, "start", "%.*s", (int)(end - line), line);
	}
	tpu_text_clear(&words);
}

static void draw_bars(struct canvas *canvas, const struct tpu_study *study,
		      double (*percent_of)(const struct tpu_study_row *))
{
	double bottom = canvas->top + (double)study->n_rows * BAR_PITCH;

	for (int percent = 0; percent <= 100; percent += 25) {
		double x = PLOT_LEFT + PLOT_WIDTH * percent / 100.0;

		draw_line(canvas, x, canvas->top, x, bottom);
		label(canvas, x, bottom + LINE_HEIGHT, "middle", "%d%%", percent);
	}
	for (size_t i = 0; i < study->n_rows; i++) {
		const struct tpu_study_row *row = &study->rows[i];
		uint64_t n_unstarted = tpu_figures_of_row(row).n_unstarted;
		double y = canvas->top + (double)i * BAR_PITCH;
		double percent = percent_of(row);

		label(canvas, PLOT_LEFT - 8, y + 16, "end", "%s", tpu_row_name(study, row).text);
		if (isnan(percent))
			continue;
		tpu_text_printf(&canvas->body,
				"<rect x='%d' y='%.1f' width='%.1f' height='16' fill='%s'/>\n",
				PLOT_LEFT, y + 4, PLOT_WIDTH * percent / 100, colours[row->policy]);
		label(canvas, PLOT_LEFT + PLOT_WIDTH + 52, y + 16, "end", "%.1f%%", percent);
		if (n_unstarted && percent_of == tpu_row_utilisation)
			label(canvas, PLOT_LEFT + PLOT_WIDTH + 60, y + 16, "start",
			      "%" PRIu64 " unstarted", n_unstarted);
	}
	canvas->top = bottom + LINE_HEIGHT;
}

/* Both are logarithmic. */
struct axes {
	double top;
	double most_hosts;
	double n_decades; /* from LEAST_WAIT_H up */
};

static double x_of(const struct axes *axes, uint32_t size)
{
	return PLOT_LEFT + PLOT_WIDTH * log(tpu_size_hosts(size)) / log(axes->most_hosts);
}

static double y_of(const struct axes *axes, double wait_h)
{
	return axes->top +
	       PLOT_HEIGHT * (1 - log10(fmax(wait_h / LEAST_WAIT_H, 1)) / axes->n_decades);
}

static struct axes draw_axes(struct canvas *canvas, const struct tpu_study *study)
{
	struct axes axes = { .top = canvas->top, .most_hosts = 2, .n_decades = 1 };
	double last_x = 0;

	for (uint32_t size = 0; size < TPU_MAX_SIZES; size++) {
		if (tpu_study_has_size(study, size))
			axes.most_hosts = fmax(axes.most_hosts, tpu_size_hosts(size));
		for (size_t i = 0; i < study->n_rows; i++) {
			double wait_h =
				tpu_figures_of_size(&study->rows[i].tally.sizes[size]).mean_wait_h;

			axes.n_decades = fmax(axes.n_decades, ceil(log10(wait_h / LEAST_WAIT_H)));
		}
	}
	for (int decade = 0; decade <= (int)axes.n_decades; decade++) {
		double wait_h = LEAST_WAIT_H * pow(10, decade);
		double y = y_of(&axes, wait_h);

		draw_line(canvas, PLOT_LEFT, y, PLOT_LEFT + PLOT_WIDTH, y);
		label(canvas, PLOT_LEFT - 12, y + 4, "end", "%s%g h", decade ? "" : "&#8804; ",
		      wait_h);
	}
	for (uint32_t size = 0; size < TPU_MAX_SIZES; size++) {
		if (!tpu_study_has_size(study, size) || x_of(&axes, size) - last_x < MIN_LABEL_GAP)
			continue;
		last_x = x_of(&axes, size);
		label(canvas, last_x, axes.top + PLOT_HEIGHT + LINE_HEIGHT + 4, "middle", "%u",
		      tpu_size_hosts(size));
	}
	canvas->top += PLOT_HEIGHT + 2 * LINE_HEIGHT + 4;
	label(canvas, PLOT_LEFT + PLOT_WIDTH / 2.0, canvas->top, "middle", "%s", "hosts of a job");
	return axes;
}

static void draw_point(struct canvas *canvas, double x, double y, const char *colour, bool hollow)
{
	tpu_text_printf(
		&canvas->body,
		"<circle cx='%.1f' cy='%.1f' r='%d' fill='%s' stroke='%s' stroke-width='2'/>\n", x,
		y, hollow ? 6 : 3, hollow ? "white" : colour, colour);
}

static void draw_waits(struct canvas *canvas, const struct axes *axes,
		       const struct tpu_study_row *row)
{
	const char *colour = colours[row->policy];

	tpu_text_printf(&canvas->body,
			"<polyline fill='none' stroke='%s' stroke-width='2' points='", colour);
	for (uint32_t size = 0; size < TPU_MAX_SIZES; size++) {
		double wait_h = tpu_figures_of_size(&row->tally.sizes[size]).mean_wait_h;

		if (!isnan(wait_h))
			tpu_text_printf(&canvas->body, "%.1f,%.1f ", x_of(axes, size),
					y_of(axes, wait_h));
	}
	tpu_text_printf(&canvas->body, "'/>\n");
	for (uint32_t size = 0; size < TPU_MAX_SIZES; size++) {
		struct tpu_figures figures = tpu_figures_of_size(&row->tally.sizes[size]);
		double y = isnan(figures.mean_wait_h) ? axes->top : y_of(axes, figures.mean_wait_h);

		if (figures.n_jobs)
			draw_point(canvas, x_of(axes, size), y, colour, figures.n_unstarted);
	}
}

static void draw_key(struct canvas *canvas, double y, const char *colour, bool hollow,
		     const char *text)
{
	draw_point(canvas, PLOT_LEFT + PLOT_WIDTH + 28, y, colour, hollow);
	label(canvas, PLOT_LEFT + PLOT_WIDTH + 40, y + 4, "start", "%s", text);
}

static void draw_wait_chart(struct canvas *canvas, const struct tpu_study *study)
{
	struct axes axes = draw_axes(canvas, study);

	for (size_t i = study->n_rows; i--;) {
		const struct tpu_study_row *row = &study->rows[i];

		draw_waits(canvas, &axes, row);
		draw_key(canvas, axes.top + (double)i * BAR_PITCH, colours[row->policy], false,
			 tpu_row_name(study, row).text);
	}
	draw_key(canvas, axes.top + (double)study->n_rows * BAR_PITCH, "black", true,
		 "some unstarted");
}

void tpu_study_svg(const struct tpu_study *study, struct tpu_text *out)
{
	struct canvas canvas = { .top = MARGIN / 2.0 };
	double height;

	draw_scenario(&canvas, study);
	draw_heading(&canvas, "Utilisation");
	draw_bars(&canvas, study, tpu_row_utilisation);
	if (study->is_sweep) {
		draw_heading(&canvas, "Hit jobs that are back at once");
		draw_bars(&canvas, study, tpu_row_instant_restarts);
	} else {
		draw_heading(&canvas, "Mean wait");
		draw_wait_chart(&canvas, study);
	}
	height = canvas.top + MARGIN;
	tpu_text_printf(out,
			"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%.0f' "
			"viewBox='0 0 %d %.0f' font-family='sans-serif' font-size='12'>\n"
			"<title>tpuslice simulate</title>\n"
			"<rect width='100%%' height='100%%' fill='white'/>\n%s</svg>\n",
			WIDTH, height, WIDTH, height, tpu_text_peek(&canvas.body));
	tpu_text_clear(&canvas.body);
}
