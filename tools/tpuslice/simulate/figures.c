/* From a simulation's sums to the figures that every report shows. */
#include <math.h>
#include <stdio.h>

#include "tools/tpuslice/simulate/study.h"

static double ratio(double part, double whole)
{
	return whole > 0 ? part / whole : NAN;
}

struct tpu_figures tpu_figures_of_size(const struct tpu_size_tally *size)
{
	return (struct tpu_figures){
		.n_jobs = size->n_jobs,
		.n_unstarted = size->n_jobs - size->n_started,
		.mean_wait_h = ratio(size->wait_s / TPU_HOUR_S, (double)size->n_started),
		.longest_wait_h = size->n_started ? size->longest_wait_s / TPU_HOUR_S : NAN,
	};
}

struct tpu_figures tpu_figures_of_row(const struct tpu_study_row *row)
{
	struct tpu_size_tally all = { 0 };

	for (uint32_t size = 0; size < TPU_MAX_SIZES; size++) {
		const struct tpu_size_tally *each = &row->tally.sizes[size];

		all.n_jobs += each->n_jobs;
		all.n_started += each->n_started;
		all.wait_s += each->wait_s;
		all.longest_wait_s = fmax(all.longest_wait_s, each->longest_wait_s);
	}
	return tpu_figures_of_size(&all);
}

double tpu_row_utilisation(const struct tpu_study_row *row)
{
	return 100 * ratio(row->tally.useful_host_s, row->tally.capacity_host_s);
}

double tpu_row_use(const struct tpu_study_row *row, enum tpu_use use)
{
	double all = 0;

	for (enum tpu_use each = 0; each < TPU_USES; each++)
		all += row->tally.use_host_s[each];
	return 100 * ratio(row->tally.use_host_s[use], all);
}

double tpu_row_availability(const struct tpu_study_row *row)
{
	return 100 - 100 * ratio(row->tally.down_host_s, row->tally.capacity_host_s);
}

double tpu_row_instant_restarts(const struct tpu_study_row *row)
{
	return 100 * ratio((double)row->tally.n_instant_restarts, (double)row->tally.n_hits);
}

double tpu_row_restart_wait_min(const struct tpu_study_row *row)
{
	return ratio(row->tally.restart_wait_s / 60, (double)row->tally.n_restarts);
}

struct tpu_name tpu_row_name(const struct tpu_study *study, const struct tpu_study_row *row)
{
	struct tpu_name name;

	if (row->what_if)
		tpu_copy(name.text, sizeof(name.text), row->what_if);
	else if (study->is_sweep)
		snprintf(name.text, sizeof(name.text), "%u spare%s", row->spare_cubes,
			 tpu_plural(row->spare_cubes));
	else
		tpu_copy(name.text, sizeof(name.text), tpu_policy_names[row->policy]);
	return name;
}

bool tpu_study_has_size(const struct tpu_study *study, uint32_t size)
{
	for (size_t i = 0; i < study->n_rows; i++) {
		if (study->rows[i].tally.sizes[size].n_jobs)
			return true;
	}
	return false;
}

const struct tpu_study_row *tpu_study_enough_spares(const struct tpu_study *study)
{
	for (size_t i = 0; study->is_sweep && i < study->n_rows; i++) {
		if (tpu_row_instant_restarts(&study->rows[i]) >= study->restart_target)
			return &study->rows[i];
	}
	return NULL;
}
