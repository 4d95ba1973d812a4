/* The study as JSON. docs/simulate.md lists the members. */
#include <math.h>
#include <stdio.h>

#include "tools/tpuslice/simulate/study.h"

#define FORMAT_VERSION 1

/* null if there is no such figure. */
static void set_figure(struct json_object *object, const char *key, double value)
{
	char text[32];

	if (isnan(value)) {
		tpu_json_set_null(object, key);
		return;
	}
	snprintf(text, sizeof(text), "%.3f", value);
	tpu_json_set(object, key, json_object_new_double_s(value, text));
}

static void set_count(struct json_object *object, const char *key, uint64_t count)
{
	tpu_json_set_int(object, key, (int64_t)count);
}

static void set_waits(struct json_object *object, struct tpu_figures figures)
{
	set_count(object, "jobs", figures.n_jobs);
	set_count(object, "unstarted", figures.n_unstarted);
	set_figure(object, "mean_wait_hours", figures.mean_wait_h);
	set_figure(object, "longest_wait_hours", figures.longest_wait_h);
}

static void add_sizes(struct json_object *list, const struct tpu_tally *tally)
{
	for (uint32_t size = 0; size < TPU_MAX_SIZES; size++) {
		struct json_object *object;

		if (!tally->sizes[size].n_jobs)
			continue;
		object = tpu_json_push_object(list);
		set_count(object, "hosts", tpu_size_hosts(size));
		set_waits(object, tpu_figures_of_size(&tally->sizes[size]));
	}
}

static void set_losses(struct json_object *object, const struct tpu_study_row *row)
{
	static const char *const names[TPU_USES] = {
		[TPU_USE_REDONE] = "redone",   [TPU_USE_HUNG] = "hung",
		[TPU_USE_FORMING] = "forming", [TPU_USE_RESTARTING] = "restarting",
		[TPU_USE_WAITING] = "waiting",
	};

	for (enum tpu_use use = TPU_USE_WORK + 1; use < TPU_USES; use++)
		set_figure(object, names[use], tpu_row_use(row, use));
}

static void set_row(struct json_object *object, const struct tpu_study_row *row)
{
	const struct tpu_tally *tally = &row->tally;

	tpu_json_set_string(object, "name", row->what_if);
	tpu_json_set_string(object, "policy", tpu_policy_names[row->policy]);
	set_count(object, "spare_cubes", row->spare_cubes);
	set_figure(object, "utilisation_percent", tpu_row_utilisation(row));
	set_figure(object, "availability_percent", tpu_row_availability(row));
	set_figure(object, "idle_in_clearings_percent",
		   100 * tally->cleared_host_s / tally->capacity_host_s);
	set_waits(object, tpu_figures_of_row(row));
	set_count(object, "too_large", tally->n_too_large);
	set_count(object, "hits", tally->n_hits);
	set_figure(object, "back_at_once_percent", tpu_row_instant_restarts(row));
	set_figure(object, "back_in_minutes", tpu_row_restart_wait_min(row));
	set_count(object, "preempted", tally->n_evictions);
	set_count(object, "fell_back", tally->n_fallbacks);
	set_count(object, "held", tally->n_held);
	set_figure(object, "goodput_percent", tpu_row_use(row, TPU_USE_WORK));
	set_losses(tpu_json_add_object(object, "lost_percent"), row);
	set_count(object, "hangs", tally->n_hangs);
	if (row->what_if) {
		set_waits(tpu_json_add_object(object, "willing"),
			  tpu_figures_of_size(&tally->willing));
		set_count(object, "regrown", tally->n_regrown);
		set_count(object, "moved", tally->n_moved);
	}
	add_sizes(tpu_json_add_array(object, "sizes"), tally);
}

enum tpu_exit tpu_study_print_json(const struct tpu_study *study)
{
	const struct tpu_study_row *enough = tpu_study_enough_spares(study);
	struct json_object *root = json_object_new_object();
	struct tpu_text scenario = { 0 };
	struct json_object *results = NULL;

	tpu_study_describe(study, &scenario);
	set_count(root, "version", FORMAT_VERSION);
	tpu_json_set_string(root, "scenario", tpu_trim(scenario.data));
	results = tpu_json_add_array(root, "results");
	tpu_text_clear(&scenario);
	if (enough)
		set_count(root, "enough_spare_cubes", enough->spare_cubes);
	for (size_t i = 0; i < study->n_rows; i++)
		set_row(tpu_json_push_object(results), &study->rows[i]);
	if (study->n_what_ifs)
		results = tpu_json_add_array(root, "what_if");
	for (size_t i = 0; i < study->n_what_ifs; i++)
		set_row(tpu_json_push_object(results), &study->what_ifs[i]);
	return tpu_cli_print_json(root);
}
