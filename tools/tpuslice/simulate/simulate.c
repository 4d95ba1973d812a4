/* tpuslice simulate: runs each row of a study over its seeds, and reports. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/file.h"
#include "tools/tpuslice/simulate/study.h"

static enum tpu_status run_rows(struct tpu_study *study, struct tpu_error *err)
{
	for (size_t i = 0; i < study->n_rows; i++) {
		struct tpu_study_row *row = &study->rows[i];
		struct tpu_scenario scenario = study->scenario;
		struct tpu_config settings = *study->settings;

		settings.spare_cubes = row->spare_cubes;
		scenario.settings = &settings;
		for (uint32_t run = 0; run < study->n_seeds; run++) {
			if (tpu_simulate(&scenario, row->policy, study->first_seed + run,
					 &row->tally, err) != TPU_OK)
				return err->code;
		}
	}
	return TPU_OK;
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
