/* From the command line to a study: usage errors first, then the files. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/tpuslice/simulate/engine/workload.h"
#include "tools/tpuslice/simulate/study.h"

#define DEFAULT_BACKLOG 50
#define DEFAULT_DAYS 180
#define DEFAULT_REPAIR_HOURS 24
#define MAX_CUBES 144
#define PERCENT 100

/* A fallback is taken to scale perfectly, which flatters; so it has to be asked for. */
#define BASE_SETTINGS "DefaultFallback=none\n"

/* As typed. Numbers that may have decimals, or whose absence matters, are still text. */
struct words {
	char **traces;
	int n_traces;
	const char *mix, *days, *load, *backlog, *gpus_per_host;
	const char *faults, *fault_hosts, *availability, *fault_rate, *repair_hours;
	const char *cubes, *checkpoint, *restart, *preempt_below, *set;
	const char *policies, *seeds, *spare_sweep, *restart_target;
	const char *form, *deform, *lag, *hang_rate, *watchdog, *job, *willing;
	bool what_if;
};

/* These three leave an earlier problem in err, so that a run of them needs one check. */
static void refuse_if(struct tpu_error *err, bool condition, const char *message)
{
	if (condition && !err->code)
		tpu_error_set(err, TPU_BAD_INPUT, "%s", message);
}

static double read_decimal(struct tpu_error *err, const char *option, const char *text,
			   double least, double most, double absent)
{
	double value;
	char *end;

	if (!text)
		return absent;
	value = strtod(text, &end);
	if (end != text && (!*end || (most == PERCENT && strcmp(end, "%") == 0)) &&
	    value >= least && value <= most)
		return value;
	if (!err->code)
		tpu_error_set(err, TPU_BAD_INPUT, "--%s needs a number from %g to %g, not '%.40s'",
			      option, least, most, text);
	return least;
}

static uint32_t read_count(struct tpu_error *err, const char *option, const char *text,
			   uint32_t least, uint32_t most, uint32_t absent)
{
	uint64_t value;

	if (!text)
		return absent;
	if (tpu_parse_number(text, most, &value) && value >= least)
		return (uint32_t)value;
	if (!err->code)
		tpu_error_set(err, TPU_BAD_INPUT,
			      "--%s needs a whole number from %u to %u, not '%.40s'", option, least,
			      most, text);
	return least;
}

static void read_job_options(struct tpu_error *err, const struct words *words,
			     struct tpu_scenario *scenario)
{
	bool traced = words->n_traces;

	refuse_if(err, traced && (words->mix || words->days || words->load),
		  "--mix, --days and --load are for made-up jobs, not for a trace");
	refuse_if(err, !traced && words->gpus_per_host, "--gpus-per-host needs a trace");
	refuse_if(err, words->load && words->backlog, "give --load or --backlog, not both");
	scenario->mix = tpu_mix_find(words->mix ? words->mix : "cap8");
	refuse_if(err, !scenario->mix, "--mix is count, cap8 or hours");
	scenario->n_days = read_count(err, "days", words->days, 1, 3650, DEFAULT_DAYS);
	scenario->load = read_decimal(err, "load", words->load, 1, PERCENT, 0) / PERCENT;
	scenario->backlog = read_count(err, "backlog", words->backlog, 1, 10000,
				       traced || words->load ? 0 : DEFAULT_BACKLOG);
	scenario->units_per_host =
		read_count(err, "gpus-per-host", words->gpus_per_host, 1, 100000, 1);
}

static void read_fault_options(struct tpu_error *err, const struct words *words,
			       struct tpu_scenario *scenario)
{
	double up = read_decimal(err, "availability", words->availability, 50, PERCENT, PERCENT);
	double rate = read_decimal(err, "fault-rate", words->fault_rate, 0, 1000, 0);

	refuse_if(err, !!words->faults + !!words->availability + !!words->fault_rate > 1,
		  "give only one of --faults, --availability and --fault-rate");
	refuse_if(err, words->fault_hosts && !words->faults, "--fault-hosts needs --faults");
	refuse_if(err, words->repair_hours && !words->availability && !words->fault_rate,
		  "--repair-hours needs --availability or --fault-rate");
	scenario->n_traced_hosts =
		read_count(err, "fault-hosts", words->fault_hosts, 1, 10000000, 0);
	scenario->mean_repair_s =
		TPU_HOUR_S * read_decimal(err, "repair-hours", words->repair_hours, 0.1, 8760,
					  DEFAULT_REPAIR_HOURS);
	if (rate)
		scenario->mean_up_s = 1000.0 * TPU_DAY_S / rate;
	else if (up < PERCENT)
		scenario->mean_up_s = scenario->mean_repair_s * up / (PERCENT - up);
	scenario->checkpoint_s =
		read_count(err, "checkpoint", words->checkpoint, 1, 100000000, 1800);
	scenario->restart_s = read_count(err, "restart", words->restart, 0, TPU_DAY_S, 600);
}

static void read_delay_options(struct tpu_error *err, const struct words *words,
			       struct tpu_scenario *scenario)
{
	double rate = read_decimal(err, "hang-rate", words->hang_rate, 0, 1000, 0);

	scenario->form_s = read_count(err, "form-seconds", words->form, 0, TPU_DAY_S, 0);
	scenario->deform_s = read_count(err, "deform-seconds", words->deform, 0, TPU_DAY_S, 0);
	scenario->lag_s = read_count(err, "lag-seconds", words->lag, 0, TPU_DAY_S, 0);
	scenario->mean_hang_s = rate ? 1000.0 * TPU_DAY_S / rate : 0;
	refuse_if(err, words->watchdog && !words->hang_rate, "--watchdog needs --hang-rate");
	scenario->watchdog_s = read_count(err, "watchdog", words->watchdog, 1, 7 * TPU_DAY_S, 600);
}

static void read_followed_job(struct tpu_error *err, const char *text,
			      struct tpu_scenario *scenario)
{
	struct tpu_shape shape;

	if (!text || err->code)
		return;
	if (tpu_shape_parse(text, &shape, err) != TPU_OK ||
	    tpu_shape_check(tpu_simulated_generation(), shape, err) != TPU_OK) {
		tpu_error_prefix(err, "--job");
		return;
	}
	scenario->followed_hosts = tpu_shape_hosts(shape, TPU_HOST_CHIPS);
	refuse_if(err, scenario->followed_hosts > scenario->n_cubes * TPU_CUBE_HOSTS,
		  "--job is larger than the pod; raise --cubes");
}

static void plan_what_ifs(struct tpu_study *study)
{
	uint32_t n_spares = study->settings->spare_cubes;
	const struct tpu_study_row rows[TPU_MAX_WHAT_IFS] = {
		{ "rigid", .spare_cubes = n_spares },
		{ "ranges", .ranges = true, .spare_cubes = n_spares },
		{ "movable", .moves = true, .spare_cubes = n_spares },
		{ "both", .ranges = true, .moves = true, .spare_cubes = n_spares },
		{ "one more spare", .spare_cubes = n_spares + 1 },
	};

	study->what_ifs = study->rows + study->n_rows;
	study->n_what_ifs = TPU_COUNT(rows) - (n_spares + 1 >= study->scenario.n_cubes);
	memcpy(study->what_ifs, rows, sizeof(rows));
}

static bool lists(const char *list, const char *word, size_t *n_listed)
{
	bool found = false;

	*n_listed = 0;
	for (size_t length; *list; list += length + (list[length] == ','), ++*n_listed) {
		length = strcspn(list, ",");
		found |= length == strlen(word) && strncasecmp(list, word, length) == 0;
	}
	return found;
}

static void plan_rows(struct tpu_error *err, const struct words *words, struct tpu_study *study)
{
	uint32_t most_spares =
		read_count(err, "spare-sweep", words->spare_sweep, 1, TPU_MAX_SWEPT_SPARES, 0);
	size_t n_listed = TPU_POLICIES;

	study->is_sweep = words->spare_sweep;
	study->restart_target =
		read_decimal(err, "restart-target", words->restart_target, 1, PERCENT, 95);
	refuse_if(err, words->restart_target && !study->is_sweep,
		  "--restart-target needs --spare-sweep");
	refuse_if(err, study->is_sweep && words->policies,
		  "--spare-sweep runs tpuslice alone; leave out --policies");
	refuse_if(err, study->is_sweep && !words->faults && !study->scenario.mean_up_s,
		  "spare cubes are for faults; add --availability, --fault-rate or --faults");
	refuse_if(err, most_spares >= study->scenario.n_cubes,
		  "--spare-sweep must be below --cubes");
	if (study->is_sweep) {
		for (uint32_t n_spares = 0; n_spares <= most_spares; n_spares++)
			study->rows[study->n_rows++].spare_cubes = n_spares;
		return;
	}
	for (enum tpu_policy policy = 0; policy < TPU_POLICIES; policy++) {
		if (!words->policies || lists(words->policies, tpu_policy_names[policy], &n_listed))
			study->rows[study->n_rows++].policy = policy;
	}
	refuse_if(err, !n_listed || n_listed != study->n_rows,
		  "--policies lists some of tpuslice,static-pools,first-fit,no-topology");
}

static void read_settings(struct tpu_error *err, const char *set, struct tpu_study *study)
{
	struct tpu_config *alone = NULL;
	char *text = tpu_format(BASE_SETTINGS "%s", set ? set : "");

	/* First alone, so that an error names the user's own line. */
	if (!err->code && set)
		tpu_config_parse("--set", set, &alone, err);
	if (!err->code)
		tpu_config_parse("--set", text, &study->settings, err);
	tpu_config_destroy(alone);
	free(text);
	if (err->code)
		return;
	refuse_if(err, study->settings->inventory.n_pods, "--set takes no pods; use --cubes");
	refuse_if(err, study->settings->spare_cubes >= study->scenario.n_cubes,
		  "SpareCubes must be below --cubes");
	for (size_t i = 0; !study->is_sweep && i < study->n_rows; i++) {
		if (study->rows[i].policy == TPU_POLICY_TPUSLICE)
			study->rows[i].spare_cubes = study->settings->spare_cubes;
	}
	study->scenario.settings = study->settings;
}

static enum tpu_status read_traces(const struct words *words, struct tpu_study *study,
				   struct tpu_error *err)
{
	struct tpu_scenario *scenario = &study->scenario;

	for (int i = 0; i < words->n_traces; i++) {
		if (tpu_job_trace_read(&study->jobs, words->traces[i], err) != TPU_OK)
			return err->code;
		scenario->jobs = &study->jobs;
	}
	if (!words->faults)
		return TPU_OK;
	if (tpu_fault_trace_read(&study->faults, words->faults, err) != TPU_OK)
		return err->code;
	scenario->faults = &study->faults;
	if (!scenario->n_traced_hosts)
		return tpu_fail(err, TPU_BAD_INPUT,
				"%s names only the %u hosts that failed; say with --fault-hosts "
				"how many it covers in all",
				words->faults, study->faults.n_nodes);
	if (scenario->n_traced_hosts < study->faults.n_nodes)
		return tpu_fail(err, TPU_BAD_INPUT, "%s names %u hosts, more than --fault-hosts %u",
				words->faults, study->faults.n_nodes, scenario->n_traced_hosts);
	return TPU_OK;
}

static enum tpu_exit read_words(const struct words *words, struct tpu_study *study)
{
	struct tpu_scenario *scenario = &study->scenario;
	struct tpu_error err = { 0 };

	study->rows = tpu_alloc(TPU_MAX_SWEPT_SPARES + 1 + TPU_MAX_WHAT_IFS, sizeof(*study->rows));
	scenario->n_cubes = read_count(&err, "cubes", words->cubes, 1, MAX_CUBES, 64);
	scenario->preempt_below_hosts = read_count(&err, "preempt-below", words->preempt_below, 2,
						   MAX_CUBES * TPU_CUBE_HOSTS, 0);
	study->n_seeds = read_count(&err, "seeds", words->seeds, 1, 1000, 1);
	read_job_options(&err, words, scenario);
	read_fault_options(&err, words, scenario);
	read_delay_options(&err, words, scenario);
	read_followed_job(&err, words->job, scenario);
	scenario->willing_share =
		read_decimal(&err, "willing", words->willing, 1, PERCENT, 50) / PERCENT;
	plan_rows(&err, words, study);
	read_settings(&err, words->set, study);
	if (err.code)
		return tpu_cli_usage_error("simulate", "%s", err.text);
	if (read_traces(words, study, &err) != TPU_OK)
		return tpu_cli_fail(&err);
	if (words->what_if || words->willing ||
	    (study->jobs.has_sacct && !study->is_sweep && !words->policies))
		plan_what_ifs(study);
	return TPU_EXIT_OK;
}

static const struct tpu_cli_usage usage_text = {
	.operands = "[TRACE]...",
	.max_operands = INT32_MAX,
	.description = "Replay jobs and faults on one pod, through tpuslice's own placement and\n"
		       "recovery and through three baselines. A TRACE is what sacct prints with\n"
		       "-P or --json, SWF, or CSV with submission_time, duration and num_gpu; it\n"
		       "may be gzipped or a tar archive. Several are merged. With none, jobs are\n"
		       "made up.",
	.examples =
		"tpuslice simulate --availability 99.5\n"
		"tpuslice simulate jobs.csv --faults faults.json --fault-hosts 400 --svg a.svg\n"
		"tpuslice simulate --load 75 --fault-rate 4 --spare-sweep 4\n",
};

bool tpu_study_prepare(struct tpu_study *study, int argc, char **argv, enum tpu_exit *status)
{
	struct words w = { 0 };
	const struct tpu_cli_option options[] = {
		{ "cubes", "N", "of the pod, 16 hosts each (64)", .text = &w.cubes },
		{ "gpus-per-host", "N", "of a trace's GPUs or processors (1)",
		  .text = &w.gpus_per_host },
		{ "mix", "NAME", "made-up sizes: count, cap8 or hours (cap8)", .text = &w.mix },
		{ "days", "N", "of made-up jobs (180)", .text = &w.days },
		{ "load", "PCT", "they come at random, at this share of the pod", .text = &w.load },
		{ "backlog", "N", "or keep this many jobs waiting (50 for a mix)",
		  .text = &w.backlog },
		{ "faults", "FILE", "a fault trace, JSON or CSV", .text = &w.faults },
		{ "fault-hosts", "N", "hosts it covers, with those that never failed",
		  .text = &w.fault_hosts },
		{ "availability", "PCT", "or random faults that leave hosts up this much",
		  .text = &w.availability },
		{ "fault-rate", "N", "or this many per 1,000 host-days", .text = &w.fault_rate },
		{ "repair-hours", "N", "their mean length (24)", .text = &w.repair_hours },
		{ "checkpoint", "SECONDS", "between a job's checkpoints (1800)",
		  .text = &w.checkpoint },
		{ "restart", "SECONDS", "that a restart takes (600)", .text = &w.restart },
		{ "form-seconds", "N", "that the fabric takes to form a slice (0)",
		  .text = &w.form },
		{ "deform-seconds", "N", "to deform one (0)", .text = &w.deform },
		{ "lag-seconds", "N", "to show a fault (0)", .text = &w.lag },
		{ "hang-rate", "N", "hangs per 1,000 host-days of running (0)",
		  .text = &w.hang_rate },
		{ "watchdog", "SECONDS", "until a hung job is restarted (600)",
		  .text = &w.watchdog },
		{ "job", "SHAPE", "add a job that never ends, and give its goodput",
		  .text = &w.job },
		{ "what-if", NULL, "also try ranges, movable jobs and a spare cube",
		  .flag = &w.what_if },
		{ "willing", "PCT", "of the jobs that would bend for that (50)",
		  .text = &w.willing },
		{ "set", "SETTINGS", "of tpuslice.conf: 'SpareCubes=1 FallbackAfter=300'",
		  .text = &w.set },
		{ "preempt-below", "HOSTS", "smaller jobs may be preempted by the others",
		  .text = &w.preempt_below },
		{ "policies", "LIST", "tpuslice,static-pools,first-fit,no-topology (all)",
		  .text = &w.policies },
		{ "spare-sweep", "N", "compare 0 to N spare cubes", .text = &w.spare_sweep },
		{ "restart-target", "PCT", "of hit jobs that should restart at once (95)",
		  .text = &w.restart_target },
		{ "seed", "N", "the first (1)", .number = &study->first_seed },
		{ "seeds", "N", "runs to add up (1)", .text = &w.seeds },
		{ "svg", "FILE", "also draw the results", .text = &study->svg_path },
		TPU_JSON_OPTION(&study->as_json),
	};
	struct tpu_cli_usage usage = usage_text;
	struct tpu_cli_arguments arguments;

	usage.options = options;
	usage.n_options = TPU_COUNT(options);
	study->first_seed = 1;
	if (!tpu_cli_parse(argc, argv, &usage, &arguments)) {
		*status = arguments.exit_status;
		return false;
	}
	w.traces = arguments.operands;
	w.n_traces = arguments.n_operands;
	*status = read_words(&w, study);
	return *status == TPU_EXIT_OK;
}

void tpu_study_clear(struct tpu_study *study)
{
	tpu_job_trace_clear(&study->jobs);
	tpu_fault_trace_clear(&study->faults);
	tpu_config_destroy(study->settings);
	free(study->rows);
}
