/* tpuslice check: runs each part that this user and machine allow, and sums up. */
#include "tools/tpuslice/check/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/client/scripts.h"
#include "lib/model/config/trust.h"
#include "tools/tpuslice/cli.h"

enum need {
	NEEDS_SLURM_CONF,
	NEEDS_FILES,
	NEEDS_SLURMCTLD,
	NEEDS_ADMIN, /* root or SlurmUser, on the controller */
};

static const struct {
	const char *subject;
	void (*run)(struct tpu_check *check);
	enum need need;
} parts[] = {
	{ "slurm.conf", tpu_check_slurm_conf, NEEDS_SLURM_CONF },
	{ "time-outs", tpu_check_timeouts, NEEDS_SLURM_CONF },
	{ "plugins", tpu_check_plugins, NEEDS_FILES },
	{ "files", tpu_check_files, NEEDS_FILES },
	{ "runtime", tpu_check_runtime, NEEDS_FILES },
	{ "slurmctld", tpu_check_controller, NEEDS_FILES },
	{ "hosts", tpu_check_nodes, NEEDS_SLURMCTLD },
	{ "fabric", tpu_check_fabric, NEEDS_ADMIN },
	{ "watcher", tpu_check_watcher, NEEDS_ADMIN },
};

struct settings {
	const char *config_path;
	const char *slurm_conf_path;
	bool offline;
	bool print;
	bool as_json;
};

static void begin(struct tpu_check *check, const char *subject)
{
	check->subject = subject;
	check->n_of_subject = 0;
}

static void check_config(struct tpu_check *check)
{
	const struct tpu_inventory *inventory = &check->config->inventory;
	struct tpu_check_hosts ended = { 0 };
	time_t now = time(NULL);

	for (const char *line = check->config->warnings, *end; (end = strchr(line, '\n'));
	     line = end + 1)
		tpu_check_report(check, TPU_VERDICT_WARNING, "%.*s", (int)(end - line), line);
	if (!inventory->n_pods)
		tpu_check_report(check, TPU_VERDICT_WARNING,
				 "%s lists no pod; tpuslice discover writes the lines",
				 check->config_path);
	for (uint32_t id = 0; id < inventory->n_cubes * TPU_CUBE_HOSTS; id++) {
		time_t end_time = inventory->cubes[id / TPU_CUBE_HOSTS].end_time;

		if (inventory->hosts[id].name && end_time && end_time <= now)
			tpu_check_add_host(check, &ended, inventory->hosts[id].name);
	}
	tpu_check_report_hosts(check, TPU_VERDICT_WARNING, &ended,
			       "EndTime has passed, so no job is placed there");
	tpu_check_pass(check, "%s has %u host%s in %u pod%s", check->config_path,
		       inventory->n_named_hosts, tpu_plural(inventory->n_named_hosts),
		       inventory->n_pods, tpu_plural(inventory->n_pods));
}

static void check_cluster(struct tpu_check *check, const char *slurm_conf_path, bool offline)
{
	struct tpu_error err;

	begin(check, "slurm.conf");
	if (tpu_slurm_conf_read(slurm_conf_path, &check->slurm_conf, &err) != TPU_OK) {
		tpu_check_report(check, TPU_VERDICT_ERROR, "%s", err.text);
		return;
	}
	tpu_scripts_adopt(&check->slurm_conf, check->config);
	check->on_controller =
		access(tpu_slurm_conf_get(&check->slurm_conf, "StateSaveLocation", "/var/spool"),
		       F_OK) == 0;
	for (size_t i = 0; i < TPU_COUNT(parts); i++) {
		bool is_admin = !geteuid() || geteuid() == check->controller.slurm_user;

		if (offline && parts[i].need > NEEDS_SLURM_CONF)
			continue;
		begin(check, parts[i].subject);
		if (parts[i].need >= NEEDS_SLURMCTLD && !check->controller.cluster)
			tpu_check_report(check, TPU_VERDICT_SKIPPED, "it needs slurmctld");
		else if (parts[i].need >= NEEDS_ADMIN && !(is_admin && check->on_controller))
			tpu_check_report(check, TPU_VERDICT_SKIPPED,
					 "it needs root or SlurmUser, on the controller");
		else
			parts[i].run(check);
	}
}

static enum tpu_exit sum_up(const struct tpu_check *check, struct json_object *root)
{
	uint32_t n_errors = check->n_found[TPU_VERDICT_ERROR];
	uint32_t n_warnings = check->n_found[TPU_VERDICT_WARNING];

	if (root) {
		tpu_json_set_int(root, "errors", n_errors);
		tpu_json_set_int(root, "warnings", n_warnings);
		tpu_cli_print_json(root);
	} else {
		printf("%u error%s, %u warning%s\n", n_errors, tpu_plural(n_errors), n_warnings,
		       tpu_plural(n_warnings));
	}
	return n_errors ? TPU_EXIT_FAILED : TPU_EXIT_OK;
}

/* load_error is why there is no configuration, if there is none. */
static enum tpu_exit run_checks(struct tpu_check *check, const struct settings *settings,
				const char *slurm_conf_path, const struct tpu_error *load_error)
{
	struct json_object *root = settings->as_json ? json_object_new_object() : NULL;

	check->findings = root ? tpu_json_add_array(root, "findings") : NULL;
	begin(check, "tpuslice.conf");
	if (check->config)
		check_config(check);
	else
		tpu_check_report(check, TPU_VERDICT_ERROR, "%s", load_error->text);
	if (check->config && (settings->slurm_conf_path || !settings->offline))
		check_cluster(check, slurm_conf_path, settings->slurm_conf_path);
	return sum_up(check, root);
}

static enum tpu_exit run(const struct settings *settings)
{
	char *slurm_conf_path = settings->slurm_conf_path ? tpu_strdup(settings->slurm_conf_path)
							  : tpu_slurm_conf_find();
	char *path = settings->config_path ? tpu_strdup(settings->config_path)
					   : tpu_config_path(slurm_conf_path);
	struct tpu_check check = { .config_path = path, .is_candidate = settings->config_path };
	enum tpu_exit exit_status = TPU_EXIT_OK;
	struct tpu_error err;
	enum tpu_status status = tpu_config_load(path, &check.config, &err);

	if (status != TPU_OK && !settings->as_json)
		exit_status = tpu_cli_fail(&err);
	else if (status == TPU_OK && settings->print)
		fputs(check.config->flattened, stdout);
	else
		exit_status = run_checks(&check, settings, slurm_conf_path, &err);
	tpu_controller_clear(&check.controller);
	tpu_slurm_conf_clear(&check.slurm_conf);
	tpu_config_destroy(check.config);
	free(path);
	free(slurm_conf_path);
	return exit_status;
}

int tpu_command_check(int argc, char **argv)
{
	struct settings settings = { 0 };
	const struct tpu_cli_option options[] = {
		{ "config", "FILE", "check this file in place of tpuslice.conf",
		  .text = &settings.config_path },
		{ "offline", NULL, "check that file alone, and contact nothing",
		  .flag = &settings.offline },
		{ "slurm-conf", "FILE", "check only that file and this slurm.conf; contact nothing",
		  .text = &settings.slurm_conf_path },
		{ "print", NULL, "only print that file as it was understood",
		  .flag = &settings.print },
		TPU_JSON_OPTION(&settings.as_json),
	};
	const struct tpu_cli_usage usage = {
		.description =
			"Find what is wrong with the configuration, the installation, the hosts\n"
			"and the fabric, and say how to mend it. Changes nothing. Warnings alone\n"
			"exit with 0.",
		.examples = "tpuslice check\n"
			    "tpuslice check --config tpuslice.conf.new --offline\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};
	struct tpu_cli_arguments arguments;

	if (!tpu_cli_parse(argc, argv, &usage, &arguments))
		return arguments.exit_status;
	if (settings.print && settings.as_json)
		return tpu_cli_usage_error(argv[0], "--print does not go with --json");
	/* A draft may be its author's. */
	if (!settings.config_path)
		tpu_trust_as_cluster();
	return run(&settings);
}
