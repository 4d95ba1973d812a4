/* tpuslice setup: reads the site's files, changes none, and contacts nothing. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/model/config/trust.h"
#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/setup/setup.h"

struct settings {
	const char *output;
	const char *config_path;
	bool removes;
	bool as_json;
};

/* Links stay, since an admin may point them elsewhere. The caller frees it. */
static char *absolute(const char *path)
{
	char *current = *path == '/' ? NULL : getcwd(NULL, 0);
	char *result = tpu_format("%s%s%s", current ? current : "", current ? "/" : "", path);

	for (size_t length = strlen(result); length > 1 && result[length - 1] == '/';)
		result[--length] = '\0';
	free(current);
	return result;
}

static enum tpu_status find_prefix(struct tpu_setup_plan *plan, struct tpu_error *err)
{
	char *program = realpath("/proc/self/exe", NULL);
	char *above = program ? tpu_path_beside(program, "..") : NULL;

	plan->prefix = above ? realpath(above, NULL) : NULL;
	free(above);
	free(program);
	return plan->prefix ? TPU_OK
			    : tpu_fail(err, TPU_IO, "cannot tell where tpuslice is installed");
}

static enum tpu_status load_config(struct tpu_setup_plan *plan, const char *chosen,
				   struct tpu_error *err)
{
	char *path = chosen ? absolute(chosen) : tpu_config_path(plan->conf.path);
	enum tpu_status status = tpu_config_load(path, &plan->config, err);

	free(path);
	if (status == TPU_NOT_FOUND && !chosen)
		return tpu_config_parse(TPU_CONFIG_NAME, "Fabric=compute", &plan->config, err);
	return status;
}

static enum tpu_status require_empty(const char *path, struct tpu_error *err)
{
	DIR *directory = opendir(path);
	size_t n_entries = 0;

	if (!directory)
		return errno == ENOENT
			       ? TPU_OK
			       : tpu_fail(err, TPU_IO, "cannot use %s: %s", path, strerror(errno));
	while (readdir(directory))
		n_entries++;
	closedir(directory);
	return n_entries <= 2
		       ? TPU_OK
		       : tpu_fail(err, TPU_CONFLICT, "%s is not empty; name a new directory", path);
}

static enum tpu_status read_site(struct tpu_setup_plan *plan, const struct settings *settings)
{
	char *found = tpu_slurm_conf_find();
	char *path = absolute(found);
	struct tpu_error err;
	enum tpu_status status = tpu_slurm_conf_read(path, &plan->conf, &err);

	free(found);
	free(path);
	if (status != TPU_OK || tpu_plugstack_read(&plan->conf, &plan->plugstack, &err) ||
	    find_prefix(plan, &err) || require_empty(plan->output, &err) ||
	    load_config(plan, settings->config_path, &err)) {
		plan->failure = err;
		return err.code;
	}
	/* A draft may be its author's, but not the site's scripts. */
	tpu_trust_as_cluster();
	/* First, so that it keeps its name in the output. */
	tpu_setup_file(plan, plan->conf.path);
	return plan->failure.code;
}

static void describe(const struct tpu_setup_plan *plan, struct tpu_text *text)
{
	tpu_text_printf(text,
			"Nothing has been changed. %s has the new files; read its *.diff.\n\n",
			plan->output);
	for (size_t i = 0; i < tpu_json_length(plan->notes); i++)
		tpu_text_printf(text, "- %s\n",
				json_object_get_string(json_object_array_get_idx(plan->notes, i)));
	tpu_text_printf(text, "\nTo turn tpuslice %s, as root:\n\n", plan->removes ? "off" : "on");
	for (size_t i = 0; i < tpu_json_length(plan->steps); i++) {
		const struct json_object *step = json_object_array_get_idx(plan->steps, i);

		tpu_text_printf(text, "%zu. On %s, %s:\n     %s\n", i + 1,
				tpu_json_string(step, "where", ""),
				tpu_json_string(step, "why", ""),
				tpu_json_string(step, "command", ""));
	}
	if (!plan->removes)
		tpu_text_printf(
			text,
			"\nThen try tpuslice check, and srun --tpu-topology=2x2x1 hostname.\n");
}

static enum tpu_status write_plan(struct tpu_setup_plan *plan, struct tpu_text *text)
{
	if (!plan->removes && !plan->config->inventory.n_pods)
		tpu_setup_note(plan,
			       "No pod is listed yet. Fill in %s/" TPU_CONFIG_NAME
			       ", add what tpuslice discover "
			       "prints, and run setup again with that file as --config.",
			       plan->output);
	(plan->removes ? tpu_setup_turn_off : tpu_setup_turn_on)(plan);
	tpu_setup_write_files(plan);
	tpu_setup_write_steps(plan);
	describe(plan, text);
	tpu_setup_write(plan, "steps.txt", text->data, 0644);
	return plan->failure.code;
}

static enum tpu_exit run(const struct settings *settings)
{
	struct json_object *root = json_object_new_object();
	struct tpu_setup_plan plan = {
		.removes = settings->removes,
		.output = absolute(settings->output),
		.notes = tpu_json_add_array(root, "notes"),
		.steps = tpu_json_add_array(root, "steps"),
	};
	enum tpu_exit exit_status = TPU_EXIT_OK;
	struct tpu_text text = { 0 };

	if (read_site(&plan, settings) != TPU_OK || write_plan(&plan, &text) != TPU_OK)
		exit_status = tpu_cli_fail(&plan.failure);
	else if (settings->as_json)
		exit_status = tpu_cli_print_json(json_object_get(root));
	else
		fputs(text.data, stdout);
	json_object_put(root);
	tpu_text_clear(&text);
	tpu_setup_clear_files(&plan);
	tpu_config_destroy(plan.config);
	tpu_slurm_conf_clear(&plan.conf);
	tpu_slurm_conf_clear(&plan.plugstack);
	free(plan.plugin_dirs);
	free(plan.prefix);
	free(plan.output);
	return exit_status;
}

int tpu_command_setup(int argc, char **argv)
{
	struct settings settings = { 0 };
	const struct tpu_cli_option options[] = {
		{ "output", "DIR", "write into this new or empty directory",
		  .text = &settings.output },
		{ "remove", NULL, "write the way back to plain Slurm", .flag = &settings.removes },
		{ "config", "FILE", "start from this file in place of tpuslice.conf",
		  .text = &settings.config_path },
		TPU_JSON_OPTION(&settings.as_json),
	};
	const struct tpu_cli_usage usage = {
		.description =
			"Read slurm.conf, and write the files and the steps that turn tpuslice on\n"
			"without losing a job. Changes nothing in place. Run it on the controller.",
		.examples = "tpuslice setup --output /root/tpuslice-on\n"
			    "tpuslice setup --output /root/tpuslice-off --remove\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (!settings.output || !*settings.output)
		return tpu_cli_usage_error(argv[0], "--output is needed");
	return run(&settings);
}
