/* What `tpuslice simulate` was asked, and what it found. */
#pragma once

#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/simulate/engine/simulate.h"

#define TPU_MAX_SWEPT_SPARES 32

#define TPU_MAX_WHAT_IFS 5

/* A policy or, in a sweep, a number of spare cubes. */
struct tpu_study_row {
	const char *what_if; /* its name, if it is one */
	bool ranges;
	bool moves;
	enum tpu_policy policy;
	uint32_t spare_cubes;
	struct tpu_tally tally;
};

struct tpu_study {
	struct tpu_scenario scenario;
	struct tpu_job_trace jobs;
	struct tpu_fault_trace faults;
	struct tpu_config *settings;
	uint32_t first_seed;
	uint32_t n_seeds;

	bool is_sweep;
	double restart_target; /* the share of restarts that should be instant */
	struct tpu_study_row *rows;
	size_t n_rows;
	struct tpu_study_row *what_ifs; /* they follow the rows; the first changes nothing */
	size_t n_what_ifs;

	const char *svg_path;
	bool as_json;
};

/* options.c. False if there is nothing to run; *status says why. Clear the study either way. */
bool tpu_study_prepare(struct tpu_study *study, int argc, char **argv, enum tpu_exit *status);
void tpu_study_clear(struct tpu_study *study);

/* The figures of one row, or of one size in it. What has no cases is NAN. */
struct tpu_figures {
	uint64_t n_jobs;
	uint64_t n_unstarted;
	double mean_wait_h;
	double longest_wait_h;
};

/* figures.c. Shares are percentages. */
struct tpu_figures tpu_figures_of_size(const struct tpu_size_tally *size);
struct tpu_figures tpu_figures_of_row(const struct tpu_study_row *row);
double tpu_row_utilisation(const struct tpu_study_row *row);
/* Of the jobs' time from their first start on; that of TPU_USE_WORK is goodput. */
double tpu_row_use(const struct tpu_study_row *row, enum tpu_use use);
double tpu_row_availability(const struct tpu_study_row *row);
double tpu_row_instant_restarts(const struct tpu_study_row *row);
double tpu_row_restart_wait_min(const struct tpu_study_row *row);
struct tpu_name tpu_row_name(const struct tpu_study *study, const struct tpu_study_row *row);
bool tpu_study_has_size(const struct tpu_study *study, uint32_t size);
/* The fewest spares that meet the restart target, or NULL. */
const struct tpu_study_row *tpu_study_enough_spares(const struct tpu_study *study);

/* text.c. The scenario, in lines of plain words that hold no text of the user's. */
void tpu_study_describe(const struct tpu_study *study, struct tpu_text *out);
void tpu_study_text(const struct tpu_study *study, struct tpu_text *out);

/* json.c */
enum tpu_exit tpu_study_print_json(const struct tpu_study *study);

/* svg.c */
void tpu_study_svg(const struct tpu_study *study, struct tpu_text *out);
