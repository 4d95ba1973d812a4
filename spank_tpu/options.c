#include "spank_tpu/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How Slurm names the variable in which it remembers an option of this plugin. */
#define SLURM_COPY_PREFIX "_SLURM_SPANK_OPTION_tpuslice"

struct variable_name {
	char text[80];
};

/* What the current component has been given. */
static struct {
	struct tpu_request request;
	bool given[TPU_N_OPTIONS];
	struct tpu_error err; /* the first; Slurm would bury it if a callback failed */
} parsed;

static struct variable_name variable_name(const char *prefix, size_t option, bool capitals)
{
	struct variable_name name;

	snprintf(name.text, sizeof(name.text), "%s_%s", prefix, tpu_option_at(option)->name);
	for (char *letter = name.text; *letter; letter++) {
		if (*letter == '-')
			*letter = '_';
		else if (capitals)
			*letter = (char)toupper((unsigned char)*letter);
	}
	return name;
}

static int on_option(int option, const char *value, int remote)
{
	/* It calls no later hook, and so would drop the option. */
	if (strcmp(program_invocation_short_name, "scrontab") == 0) {
		slurm_error("tpuslice: in a crontab, write --comment=%s%s%s",
			    tpu_option_at(option)->name, value ? "=" : "", value ? value : "");
		return -1;
	}
	if (!remote && !parsed.err.code) {
		tpu_request_set(&parsed.request, tpu_option_at(option)->name, value, &parsed.err);
		parsed.given[option] = true;
	}
	return 0;
}

void tpu_options_register(spank_t spank)
{
	for (int i = 0; i < TPU_N_OPTIONS; i++) {
		const struct tpu_option *option = tpu_option_at(i);
		struct spank_option registered = {
			.name = (char *)option->name,
			.arginfo = (char *)option->value_name,
			.usage = (char *)option->help,
			.has_arg = option->value_name != NULL,
			.val = i,
			.cb = on_option,
		};

		spank_option_register(spank, &registered);
	}
}

static bool type_names_a_size(const struct tpu_request *request)
{
	return request->type_chips || request->type_shape.n_axes;
}

static enum tpu_status apply_twins(const char *prefix, struct tpu_request *request,
				   struct tpu_error *err)
{
	for (size_t i = 0; i < TPU_N_OPTIONS; i++) {
		struct variable_name name = variable_name(prefix, i, true);
		const char *value = getenv(name.text);

		if (!parsed.given[i] && value && *value &&
		    tpu_request_set(request, tpu_option_at(i)->name, value, err))
			return tpu_error_prefix(err, "%s", name.text);
	}
	/* --tpu-topology and --tpu-type can both name the size; each beats the other's twin. */
	if (type_names_a_size(&parsed.request)) {
		request->topology = parsed.request.topology;
		request->smaller = parsed.request.smaller;
	} else if (parsed.request.topology.n_axes) {
		request->type_chips = 0;
		request->type_shape = (struct tpu_shape){ 0 };
	}
	return TPU_OK;
}

enum tpu_status tpu_options_take(spank_t spank, const char *twin_prefix,
				 struct tpu_request *request, struct tpu_error *err)
{
	*request = parsed.request;
	*err = parsed.err;
	if (!err->code && twin_prefix)
		apply_twins(twin_prefix, request, err);
	memset(&parsed, 0, sizeof(parsed));

	/* Slurm would feed its copies to later components, and to commands that the job runs. */
	for (size_t i = 0; i < TPU_N_OPTIONS; i++) {
		struct variable_name copy = variable_name(SLURM_COPY_PREFIX, i, false);

		spank_job_control_unsetenv(spank, copy.text);
		unsetenv(copy.text);
	}
	return err->code;
}

void tpu_options_unset_twins(const char *twin_prefix)
{
	for (size_t i = 0; i < TPU_N_OPTIONS; i++)
		unsetenv(variable_name(twin_prefix, i, true).text);
}
