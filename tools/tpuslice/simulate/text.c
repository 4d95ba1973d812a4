/* The study in words and tables. */
#include <inttypes.h>
#include <math.h>

#include "tools/tpuslice/simulate/study.h"
#include "tools/tpuslice/table.h"

/* Below this many hits, a share of them says little. */
#define FEW_HITS 100

static void describe_jobs(const struct tpu_study *study, struct tpu_text *out)
{
	const struct tpu_scenario *scenario = &study->scenario;
	uint64_t n_too_large = study->rows[0].tally.n_too_large / study->n_seeds;

	if (scenario->jobs)
		tpu_text_printf(out, "Jobs: %zu from a trace", scenario->jobs->n_jobs);
	else
		tpu_text_printf(out, "Jobs: mix %s for %u day%s", scenario->mix->name,
				scenario->n_days, tpu_plural(scenario->n_days));
	if (scenario->backlog)
		tpu_text_printf(out, ", %u always waiting", scenario->backlog);
	else if (!scenario->jobs)
		tpu_text_printf(out, " at %g%% load", 100 * scenario->load);
	if (scenario->followed_hosts)
		tpu_text_printf(out, "; one more of %u hosts throughout", scenario->followed_hosts);
	if (n_too_large)
		tpu_text_printf(out, "; %" PRIu64 " left out as larger than the pod", n_too_large);
	if (study->jobs.n_skipped)
		tpu_text_printf(out, "; %zu more never ran", study->jobs.n_skipped);
	tpu_text_printf(out, "\n");
}

static void describe_faults(const struct tpu_study *study, struct tpu_text *out)
{
	const struct tpu_scenario *scenario = &study->scenario;

	if (scenario->faults) {
		tpu_text_printf(out, "Faults: a trace of %u of %u hosts over %ld days",
				scenario->faults->n_nodes, scenario->n_traced_hosts,
				(long)(scenario->faults->span_s / TPU_DAY_S));
	} else if (scenario->mean_up_s) {
		tpu_text_printf(out, "Faults: %.3g per 1,000 host-days, %g h to repair",
				1000.0 * TPU_DAY_S / scenario->mean_up_s,
				scenario->mean_repair_s / TPU_HOUR_S);
	} else {
		tpu_text_printf(out, "Faults: none\n");
		return;
	}
	tpu_text_printf(out, "; checkpoint every %ld s, restart in %ld s\n",
			(long)scenario->checkpoint_s, (long)scenario->restart_s);
}

static bool has_delays(const struct tpu_scenario *scenario)
{
	return scenario->form_s || scenario->deform_s || scenario->lag_s || scenario->mean_hang_s;
}

static void describe_delays(const struct tpu_scenario *scenario, struct tpu_text *out)
{
	if (!has_delays(scenario))
		return;
	tpu_text_printf(out,
			"Fabric: forms in %ld s, deforms in %ld s, shows a fault after %ld s\n",
			(long)scenario->form_s, (long)scenario->deform_s, (long)scenario->lag_s);
	if (scenario->mean_hang_s)
		tpu_text_printf(out, "Hangs: %.3g per 1,000 host-days, ended after %ld s\n",
				1000.0 * TPU_DAY_S / scenario->mean_hang_s,
				(long)scenario->watchdog_s);
}

static void describe_settings(const struct tpu_study *study, struct tpu_text *out)
{
	const struct tpu_config *settings = study->settings;

	tpu_text_printf(out, "tpuslice: StarvationAfter=%u", settings->starvation_after_s);
	if (!study->is_sweep)
		tpu_text_printf(out, " SpareCubes=%u", settings->spare_cubes);
	if (settings->default_fallback.mode == TPU_FALLBACK_NONE)
		tpu_text_printf(out, "; no fallback");
	else
		tpu_text_printf(out, "; fallback after %u s", settings->fallback_after_s);
	if (study->scenario.preempt_below_hosts)
		tpu_text_printf(out, "; jobs below %u hosts are preemptible\n",
				study->scenario.preempt_below_hosts);
	else
		tpu_text_printf(out, "; no preemption\n");
}

void tpu_study_describe(const struct tpu_study *study, struct tpu_text *out)
{
	uint32_t n_cubes = study->scenario.n_cubes;

	tpu_text_printf(out, "Pod: %u cube%s, %u hosts; %u run%s from seed %u\n", n_cubes,
			tpu_plural(n_cubes), n_cubes * TPU_CUBE_HOSTS, study->n_seeds,
			tpu_plural(study->n_seeds), study->first_seed);
	describe_jobs(study, out);
	describe_faults(study, out);
	describe_delays(&study->scenario, out);
	describe_settings(study, out);
}

static void number_cell(struct tpu_table *table, double value, const char *unit)
{
	if (isnan(value))
		tpu_table_cell(table, "-");
	else
		tpu_table_cell(table, "%.1f%s", value, unit);
}

static void add_summary(const struct tpu_study *study, struct tpu_text *out)
{
	struct tpu_table table = { .alignment = "lrrrrrrrr" };

	tpu_table_header(&table, "|UTILISATION|JOBS|UNSTARTED|MEAN WAIT|LONGEST|HITS|BACK AT ONCE|"
				 "BACK IN");
	for (size_t i = 0; i < study->n_rows; i++) {
		const struct tpu_study_row *row = &study->rows[i];
		struct tpu_figures figures = tpu_figures_of_row(row);

		tpu_table_cell(&table, "%s", tpu_row_name(study, row).text);
		number_cell(&table, tpu_row_utilisation(row), "%");
		tpu_table_cell(&table, "%" PRIu64, figures.n_jobs);
		tpu_table_cell(&table, "%" PRIu64, figures.n_unstarted);
		number_cell(&table, figures.mean_wait_h, " h");
		number_cell(&table, figures.longest_wait_h, " h");
		tpu_table_cell(&table, "%" PRIu64, row->tally.n_hits);
		number_cell(&table, tpu_row_instant_restarts(row), "%");
		number_cell(&table, tpu_row_restart_wait_min(row), " min");
	}
	tpu_table_flush(&table, out);
}

static void add_goodput(const struct tpu_study *study, struct tpu_text *out)
{
	struct tpu_table table = { .alignment = "lrrrrrr" };

	if (study->scenario.followed_hosts)
		tpu_text_printf(out, "\nThe time of the job of %u hosts",
				study->scenario.followed_hosts);
	else
		tpu_text_printf(out, "\nThe jobs' time");
	tpu_text_printf(out, ", from the first start on:\n");
	tpu_table_header(&table, "|GOODPUT|REDONE|HUNG|FORMING|RESTARTING|WAITING");
	for (size_t i = 0; i < study->n_rows; i++) {
		tpu_table_cell(&table, "%s", tpu_row_name(study, &study->rows[i]).text);
		for (enum tpu_use use = 0; use < TPU_USES; use++)
			number_cell(&table, tpu_row_use(&study->rows[i], use), "%");
	}
	tpu_table_flush(&table, out);
}

static void add_what_ifs(const struct tpu_study *study, struct tpu_text *out)
{
	struct tpu_table table = { .alignment = "lrrrrrrrr" };

	tpu_text_printf(out,
			"\nWhat if %g%% of the jobs took half their chips, or could be moved?\n",
			100 * study->scenario.willing_share);
	tpu_table_header(&table,
			 "|UTILISATION|GAIN|UNSTARTED|MEAN WAIT|THEIR WAIT|REGROWN|MOVED|BACK IN");
	for (size_t i = 0; i < study->n_what_ifs; i++) {
		const struct tpu_study_row *row = &study->what_ifs[i];

		tpu_table_cell(&table, "%s", row->what_if);
		number_cell(&table, tpu_row_utilisation(row), "%");
		tpu_table_cell(&table, "%+.1f",
			       tpu_row_utilisation(row) - tpu_row_utilisation(study->what_ifs));
		tpu_table_cell(&table, "%" PRIu64, tpu_figures_of_row(row).n_unstarted);
		number_cell(&table, tpu_figures_of_row(row).mean_wait_h, " h");
		number_cell(&table, tpu_figures_of_size(&row->tally.willing).mean_wait_h, " h");
		tpu_table_cell(&table, "%" PRIu64, row->tally.n_regrown);
		tpu_table_cell(&table, "%" PRIu64, row->tally.n_moved);
		number_cell(&table, tpu_row_restart_wait_min(row), " min");
	}
	tpu_table_flush(&table, out);
}

static void add_side_effects(const struct tpu_study *study, struct tpu_text *out)
{
	for (size_t i = 0; i < study->n_rows; i++) {
		const struct tpu_tally *tally = &study->rows[i].tally;

		if (tally->n_evictions || tally->n_fallbacks || tally->n_held)
			tpu_text_printf(out,
					"%s: %" PRIu64 " preempted, %" PRIu64 " fell back, %" PRIu64
					" held after MaxRecoveries\n",
					tpu_row_name(study, &study->rows[i]).text,
					tally->n_evictions, tally->n_fallbacks, tally->n_held);
	}
}

static void size_cell(struct tpu_table *table, struct tpu_figures figures)
{
	if (!figures.n_unstarted)
		number_cell(table, figures.mean_wait_h, "");
	else if (isnan(figures.mean_wait_h))
		tpu_table_cell(table, "(all %" PRIu64 ") -", figures.n_jobs);
	else
		tpu_table_cell(table, "(%" PRIu64 " of %" PRIu64 ") %.1f", figures.n_unstarted,
			       figures.n_jobs, figures.mean_wait_h);
}

static void add_sizes(const struct tpu_study *study, struct tpu_text *out)
{
	char alignment[] = "rrrrr";
	struct tpu_table table = { .alignment = alignment };

	_Static_assert(sizeof(alignment) == TPU_POLICIES + 2, "a column for each policy");
	alignment[study->n_rows + 1] = '\0';
	tpu_text_printf(out, "\nMean wait in hours by size; in brackets, unstarted jobs:\n");
	tpu_table_cell(&table, "HOSTS");
	for (size_t i = 0; i < study->n_rows; i++)
		tpu_table_cell(&table, "%s", tpu_row_name(study, &study->rows[i]).text);
	for (uint32_t size = 0; size < TPU_MAX_SIZES; size++) {
		if (!tpu_study_has_size(study, size))
			continue;
		tpu_table_cell(&table, "%u", tpu_size_hosts(size));
		for (size_t i = 0; i < study->n_rows; i++)
			size_cell(&table, tpu_figures_of_size(&study->rows[i].tally.sizes[size]));
	}
	tpu_table_flush(&table, out);
}

static void add_advice(const struct tpu_study *study, struct tpu_text *out)
{
	const struct tpu_study_row *enough = tpu_study_enough_spares(study);
	const struct tpu_study_row *none = &study->rows[0];

	if (!none->tally.n_hits) {
		tpu_text_printf(out, "\nNo job of a cube or more was hit, so spares had no use.\n");
		return;
	}
	if (!enough) {
		tpu_text_printf(out, "\nEven with %s, under %g%% of hit jobs are back at once.\n",
				tpu_row_name(study, &study->rows[study->n_rows - 1]).text,
				study->restart_target);
	} else {
		tpu_text_printf(out,
				"\nSpareCubes=%u is the fewest that has %g%% of hit jobs back at "
				"once.\n",
				enough->spare_cubes, study->restart_target);
		if (enough != none)
			tpu_text_printf(out,
					"Utilisation goes from %.1f%% to %.1f%%, and the mean wait "
					"from %.1f h to %.1f h.\n",
					tpu_row_utilisation(none), tpu_row_utilisation(enough),
					tpu_figures_of_row(none).mean_wait_h,
					tpu_figures_of_row(enough).mean_wait_h);
		if (tpu_figures_of_row(enough).n_unstarted > tpu_figures_of_row(none).n_unstarted)
			tpu_text_printf(out, "It leaves more jobs unstarted than no spares do.\n");
	}
	if (none->tally.n_hits < FEW_HITS)
		tpu_text_printf(out, "That rests on few hits; add --seeds.\n");
}

void tpu_study_text(const struct tpu_study *study, struct tpu_text *out)
{
	tpu_study_describe(study, out);
	tpu_text_printf(out, "\n");
	add_summary(study, out);
	add_side_effects(study, out);
	if (has_delays(&study->scenario) || study->scenario.followed_hosts)
		add_goodput(study, out);
	if (study->is_sweep)
		add_advice(study, out);
	else
		add_sizes(study, out);
	if (study->n_what_ifs)
		add_what_ifs(study, out);
}
