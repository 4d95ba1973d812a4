#include "tools/tpuslice/view/view.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/client/snapshot/capacity.h"
#include "lib/client/snapshot/plan.h"
#include "tools/tpuslice/table.h"

#define CLEAR_SCREEN "\033[H\033[2J"

static bool is_capable_terminal(void)
{
	const char *terminal = getenv("TERM");

	return isatty(STDOUT_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static uint32_t screen_extent(const char *variable, uint32_t of_terminal)
{
	const char *text = getenv(variable);
	uint64_t extent;

	if (text && tpu_parse_number(text, UINT16_MAX, &extent) && extent)
		return (uint32_t)extent;
	return of_terminal ? of_terminal : UINT32_MAX;
}

static void measure_screen(struct tpu_view *view)
{
	const char *no_colour = getenv("NO_COLOR");
	struct winsize size = { 0 };

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
		size = (struct winsize){ 0 };
	view->n_columns = screen_extent("COLUMNS", size.ws_col);
	view->n_lines = screen_extent("LINES", size.ws_row);
	view->colour = is_capable_terminal() && !(no_colour && *no_colour);
}

/* A host of the cube, fixed slice or host of that name. */
static uint32_t find_host(const struct tpu_inventory *inventory, const char *name)
{
	const struct tpu_cube *cube = tpu_inventory_cube(inventory, name);

	if (cube)
		return (uint32_t)(cube - inventory->cubes) * TPU_CUBE_HOSTS;
	for (uint32_t i = 0; i < inventory->n_fixed; i++)
		if (strcmp(inventory->fixed[i].name, name) == 0)
			return inventory->fixed[i].first_host;
	return tpu_inventory_host(inventory, name);
}

static enum tpu_status choose(struct tpu_view *view, const char *name, struct tpu_error *err)
{
	const struct tpu_inventory *inventory = view->inventory;
	const struct tpu_pod *pod;

	view->end_pod = inventory->n_pods;
	if (!inventory->n_pods)
		return tpu_fail(err, TPU_NOT_FOUND,
				"tpuslice.conf lists no pod; 'tpuslice discover' writes the lines");
	if (!name)
		return TPU_OK;
	pod = tpu_inventory_pod(inventory, name);
	if (!pod) {
		uint32_t host = find_host(inventory, name);

		if (host == TPU_NO_HOST)
			return tpu_fail(
				err, TPU_NOT_FOUND,
				"there is no pod, cube or host '%.64s'; 'tpuslice map' lists them",
				name);
		pod = tpu_inventory_pod_of(inventory, host);
		view->one_cube = true;
		view->cube = host / TPU_CUBE_HOSTS;
	}
	view->first_pod = (uint32_t)(pod - inventory->pods);
	view->end_pod = view->first_pod + 1;
	return TPU_OK;
}

/* The caller frees *frame. */
static enum tpu_status draw_frame(const struct tpu_view_request *request, char **frame,
				  struct tpu_error *err)
{
	struct tpu_snapshot snapshot;
	struct tpu_view view = { .snapshot = &snapshot };
	enum tpu_status status = tpu_snapshot_load(&snapshot, err);

	if (status == TPU_OK) {
		tpu_snapshot_show_claims(&snapshot);
		view.inventory = &snapshot.config->inventory;
		status = choose(&view, request->name, err);
	}
	if (status == TPU_OK) {
		measure_screen(&view);
		request->draw(&view, request->settings);
		*frame = tpu_text_take(&view.out);
		status = TPU_OK;
	}
	tpu_snapshot_clear(&snapshot);
	return status;
}

enum tpu_exit tpu_view_run(const char *command, const struct tpu_view_request *request)
{
	if (!request->interval_s)
		return tpu_cli_usage_error(command, "--interval is at least 1");
	for (bool is_first = true;; is_first = false) {
		struct tpu_error err;
		char *frame = NULL;
		enum tpu_status status = draw_frame(request, &frame, &err);

		if (status != TPU_OK && is_first)
			return tpu_cli_fail(&err);
		if (request->watch && is_capable_terminal())
			fputs(CLEAR_SCREEN, stdout);
		fputs(frame ? frame : "", stdout);
		free(frame);
		if (fflush(stdout) != 0 || !request->watch)
			return TPU_EXIT_OK; /* main reports a failed write */
		/* A watch outlasts a restart of slurmctld. */
		if (status != TPU_OK)
			tpu_cli_fail(&err);
		tpu_sleep_ms(request->interval_s * INT64_C(1000));
	}
}

uint32_t tpu_view_first_cube(const struct tpu_view *view, const struct tpu_pod *pod)
{
	return view->one_cube ? view->cube : pod->first_cube;
}

uint32_t tpu_view_end_cube(const struct tpu_view *view, const struct tpu_pod *pod)
{
	return view->one_cube ? view->cube + 1 : pod->first_cube + pod->n_cubes;
}

void tpu_view_paint(struct tpu_view *view, const char *style, const char *text)
{
	if (view->colour && style)
		tpu_text_printf(&view->out, "\033[%sm%s\033[0m", style, text);
	else
		tpu_text_append(&view->out, text, strlen(text));
}

void tpu_view_put_json(struct tpu_view *view, struct json_object *value)
{
	tpu_text_printf(&view->out, "%s\n", tpu_json_text(value));
	json_object_put(value);
}

void tpu_view_describe_job(const struct tpu_view *view, const struct tpu_job *job,
			   struct tpu_text *text)
{
	const struct tpu_grant *grant = &job->record.grant;
	time_t left_s = job->end_time - view->snapshot->now;

	tpu_text_printf(text, "%s (%.*s)", job->label.text, tpu_cut_length(job->name, 32),
			job->name);
	if (job->has_record && grant->n_slices > 1)
		tpu_text_printf(text, " %u of", grant->n_slices);
	if (job->has_record && grant->n_slices)
		tpu_text_printf(text, " %s", tpu_shape_name(grant->shape).text);
	if (tpu_job_holds_hosts(job) && left_s > 0 && left_s < TPU_IN_SIGHT_S)
		tpu_text_printf(text, ", ends in %s", tpu_duration_name(left_s).text);
}
