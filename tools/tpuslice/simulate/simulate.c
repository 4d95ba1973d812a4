/* tpuslice simulate: runs each row of a study over its seeds, and reports. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "tools/tpuslice/simulate/study.h"

#define QUIET_MS 3000
#define TERMINAL_INTERVAL_MS 250
#define LOG_INTERVAL_MS 10000
#define CLEAR_LINE "\r\033[K"

struct progress {
	size_t n_runs;
	size_t n_done;
	int64_t due_ms;
	bool on_terminal;
	bool shown;
};

static void show_progress(double share, void *context)
{
	struct progress *progress = context;

	if (tpu_now_ms() < progress->due_ms)
		return;
	fprintf(stderr, "%ssimulating: %.0f%%, run %zu of %zu%s",
		progress->on_terminal ? CLEAR_LINE : "",
		100 * ((double)progress->n_done + share) / (double)progress->n_runs,
		progress->n_done + 1, progress->n_runs, progress->on_terminal ? "" : "\n");
	progress->due_ms =
		tpu_now_ms() + (progress->on_terminal ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS);
	progress->shown = true;
}

static enum tpu_status run_row(const struct tpu_study *study, struct tpu_study_row *row,
			       struct progress *progress, struct tpu_error *err)
{
	struct tpu_scenario scenario = study->scenario;
	struct tpu_config settings = *study->settings;

	settings.spare_cubes = row->spare_cubes;
	scenario.settings = &settings;
	scenario.ranges = row->ranges;
	scenario.moves = row->moves;
	scenario.progress = show_progress;
	scenario.progress_context = progress;
	for (uint32_t run = 0; run < study->n_seeds; run++, progress->n_done++) {
		if (tpu_simulate(&scenario, row->policy, study->first_seed + run, &row->tally,
				 err) != TPU_OK)
			return err->code;
	}
	return TPU_OK;
}

static enum tpu_status run_rows(struct tpu_study *study, struct tpu_error *err)
{
	size_t n_rows = study->n_rows + study->n_what_ifs;
	struct progress progress = { .n_runs = n_rows * study->n_seeds,
				     .due_ms = tpu_now_ms() + QUIET_MS,
				     .on_terminal = isatty(STDERR_FILENO) };
	enum tpu_status status = TPU_OK;

	for (size_t i = 0; i < n_rows && status == TPU_OK; i++)
		status = run_row(study, &study->rows[i], &progress, err);
	if (progress.shown && progress.on_terminal)
		fputs(CLEAR_LINE, stderr);
	return status;
}

/* A path of NULL is standard output. */
static enum tpu_status write_report(const struct tpu_study *study,
				    void (*render)(const struct tpu_study *, struct tpu_text *),
				    const char *path, struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;
	struct tpu_text text = { 0 };
	FILE *file;

	render(study, &text);
	if (!path)
		fputs(text.data, stdout);
	else if (!(file = fopen(path, "we")) ||
		 (fputs(text.data, file) == EOF) + (fclose(file) != 0))
		status = tpu_fail(err, TPU_IO, "cannot write %s: %s", path, strerror(errno));
	tpu_text_clear(&text);
	return status;
}

static enum tpu_exit run_study(struct tpu_study *study)
{
	enum tpu_exit status = TPU_EXIT_OK;
	struct tpu_error err;

	/* In "--svg a.csv b.csv" the picture's name was forgotten. */
	if (study->svg_path && tpu_file_is_foreign(study->svg_path, "<title>tpuslice simulate")) {
		tpu_error_set(&err, TPU_CONFLICT,
			      "--svg: %s is not a picture of a simulation; remove it, or name "
			      "another file",
			      study->svg_path);
		return tpu_cli_fail(&err);
	}
	if (run_rows(study, &err) != TPU_OK)
		return tpu_cli_fail(&err);
	if (study->as_json)
		status = tpu_study_print_json(study);
	else if (write_report(study, tpu_study_text, NULL, &err) != TPU_OK)
		status = tpu_cli_fail(&err);
	if (study->svg_path && write_report(study, tpu_study_svg, study->svg_path, &err) != TPU_OK)
		status = tpu_cli_fail(&err);
	return status;
}

int tpu_command_simulate(int argc, char **argv)
{
	struct tpu_study study = { 0 };
	enum tpu_exit status;

	if (tpu_study_prepare(&study, argc, argv, &status))
		status = run_study(&study);
	tpu_study_clear(&study);
	return status;
}
