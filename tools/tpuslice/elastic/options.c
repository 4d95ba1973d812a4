#include "tools/tpuslice/elastic/options.h"

#include <assert.h>
#include <limits.h>
#include <string.h>

#define DEFAULT_REJOIN_TIMEOUT_S 1800

/* The other --tpu- options change a slice's shape, or restart it as the head does itself. */
static const struct tpu_option tpu_options[] = {
	{ "tpu-topology", "SHAPE", "chips of each slice, such as 4x4x4" },
	{ "tpu-type", "TYPE", "TPU generation or accelerator type" },
	{ "tpu-slices", "MIN-MAX", "start with MIN slices, and keep up to MAX (1)" },
	{ "tpu-health", "HEALTH", "healthy, or degraded if rerouted links will do" },
	{ "tpu-watchdog", "TIME", "replace a slice that is silent for that long" },
	{ "tpu-framework", "NAME", "which environment the workers get" },
};

static enum tpu_status read_request(const char *const *values, struct tpu_elastic_options *options,
				    struct tpu_error *err)
{
	struct tpu_request *request = &options->request;
	struct tpu_shape shape;

	*request = (struct tpu_request){ .min_slices = 1, .max_slices = 1 };
	for (size_t i = 0; i < TPU_COUNT(tpu_options); i++) {
		if (values[i] && tpu_request_set(request, tpu_options[i].name, values[i], err))
			return TPU_BAD_INPUT;
	}
	if (request->smaller.count)
		return tpu_fail(
			err, TPU_BAD_INPUT,
			"the slices all have one shape; for a range, use --tpu-slices=MIN-MAX");
	if (tpu_request_shape(request, &shape, err))
		return TPU_BAD_INPUT;
	if (!shape.n_axes)
		return tpu_fail(err, TPU_BAD_INPUT,
				"the slices need a size, as in --tpu-topology=4x4x4");
	options->limits.min_slices = request->min_slices;
	options->limits.max_slices = request->max_slices;
	request->min_slices = request->max_slices = 1;
	request->fallback.mode = TPU_FALLBACK_NONE;
	return TPU_OK;
}

static size_t list_job_options(struct tpu_elastic_options *options, struct tpu_cli_option *rows)
{
	struct tpu_roster_limits *limits = &options->limits;
	const struct tpu_cli_option shared[] = {
		{ "rejoin-timeout", "S", "fail after S seconds below MIN; 0 is never (1800)",
		  .number = &limits->rejoin_timeout_s },
		{ "start-timeout", "S", "fail if MIN do not run within S seconds (never)",
		  .number = &limits->start_timeout_s },
		{ "max-restarts", "N", "give a slice up when N new jobs in a row fail (5)",
		  .number = &limits->max_restarts },
		{ "members", "FILE", "keep the membership there (tpuslice-JOB.json)",
		  .text = &options->members_file },
		{ "partition", "NAME", "of the slices", .text = &options->partition },
		{ "slice-options", "WORDS", "more options of sbatch, for the slices",
		  .text = &options->slice_options },
		{ "head-partition", "NAME", "of the head (one that has no TPUs)",
		  .text = &options->head_partition },
		{ "head-options", "WORDS", "more options of sbatch, for the head",
		  .text = &options->head_options },
		{ "job-name", "NAME", "as for sbatch", .text = &options->job_name },
		{ "time", "TIME", "as for sbatch", .text = &options->time },
		{ "account", "NAME", "as for sbatch", .text = &options->account },
		{ "parsable", NULL, "print only the head's job id", .flag = &options->parsable },
	};

	memcpy(rows, shared, sizeof(shared));
	return TPU_COUNT(shared);
}

bool tpu_elastic_parse(int argc, char **argv, const struct tpu_cli_usage *usage,
		       struct tpu_elastic_options *options, enum tpu_exit *exit_status)
{
	const char *values[TPU_COUNT(tpu_options)] = { 0 };
	struct tpu_cli_option rows[TPU_MAX_OPTIONS];
	struct tpu_cli_usage whole = *usage;
	struct tpu_cli_arguments arguments;
	struct tpu_error err;
	size_t n_rows = 0;

	*options = (struct tpu_elastic_options){
		.limits.rejoin_timeout_s = DEFAULT_REJOIN_TIMEOUT_S,
		.limits.max_restarts = TPU_RESTARTS_UNSET,
		.other_ports = "",
		.argc = argc,
		.argv = argv,
	};
	for (; n_rows < TPU_COUNT(tpu_options); n_rows++)
		rows[n_rows] = (struct tpu_cli_option){ tpu_options[n_rows].name,
							tpu_options[n_rows].value_name,
							tpu_options[n_rows].help,
							.text = &values[n_rows] };
	n_rows += list_job_options(options, rows + n_rows);
	assert(n_rows + usage->n_options <= TPU_MAX_OPTIONS);
	memcpy(rows + n_rows, usage->options, usage->n_options * sizeof(*rows));
	whole.options = rows;
	whole.n_options += n_rows;
	whole.max_operands = INT_MAX;
	whole.options_first = true;
	if (!tpu_cli_parse(argc, argv, &whole, &arguments)) {
		*exit_status = arguments.exit_status;
		return false;
	}
	options->command = arguments.n_operands ? arguments.operands : NULL;
	*exit_status = read_request(values, options, &err) ? tpu_cli_fail(&err) : TPU_EXIT_OK;
	return *exit_status == TPU_EXIT_OK;
}
