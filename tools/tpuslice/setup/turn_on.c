/* The edits that load tpuslice, and keep the site's filters and scripts running. */
#include <slurm/slurm_version.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/client/scripts.h"
#include "lib/model/config/trust.h"
#include "lib/node/plugin.h"
#include "tools/tpuslice/setup/setup.h"

#define DEFAULT_SELECT                                                                             \
	(SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0) ? "select/cons_tres"                 \
							      : "select/linear")
#define SELECT_PLUGIN "select_tpuslice.so"

static const char first_config[] = "# tpuslice's settings and inventory: see tpuslice.conf(5).\n"
				   "\n"
				   "# What forms the slices: compute (Compute Engine), gke, exec "
				   "(a program of yours) or static.\n"
				   "Fabric=compute\n"
				   "#ComputeEndpoint=URL\n"
				   "#Project=NAME\n"
				   "#Zone=NAME\n"
				   "#TokenCommand=\"gcloud auth print-access-token\"\n"
				   "\n"
				   "# The inventory, which tpuslice discover prints:\n"
				   "#Pod=p0 Generation=tpu7x\n"
				   "#Cube=c0 Pod=p0 Nodes=tpu[0000-0015]\n";

void tpu_setup_put(struct tpu_setup_plan *plan, struct tpu_text *fragment, const char *key,
		   const char *value)
{
	const struct tpu_slurm_setting *theirs = tpu_setup_theirs(plan, key);

	if (theirs)
		tpu_setup_set(plan, &plan->conf.lines[theirs->line], key, value);
	else
		tpu_text_printf(fragment, "%s=%s\n", key, value);
}

/* Those of a build that is not installed are in a directory that Slurm does not search. */
static void find_plugins(struct tpu_setup_plan *plan, struct tpu_text *fragment)
{
	char *built = tpu_format("%s/lib/slurm/" SELECT_PLUGIN, plan->prefix);
	char *ours = NULL;
	char *slurms = NULL;
	struct tpu_error err;

	if (tpu_plugin_find(&plan->conf, SELECT_PLUGIN, &ours, &err) != TPU_OK &&
	    access(built, F_OK) == 0) {
		if (tpu_plugin_find(&plan->conf, "select_cons_tres.so", &slurms, &err) == TPU_OK)
			*strrchr(slurms, '/') = '\0';
		if (slurms || tpu_slurm_conf_last(&plan->conf, "PluginDir")) {
			plan->plugin_dirs =
				tpu_format("%s/lib/slurm:%s", plan->prefix,
					   tpu_slurm_conf_get(&plan->conf, "PluginDir", slurms));
			tpu_setup_put(plan, fragment, "PluginDir", plan->plugin_dirs);
		}
	}
	free(built);
	free(ours);
	free(slurms);
}

static void load_plugins(struct tpu_setup_plan *plan, struct tpu_text *fragment)
{
	const char *select = tpu_slurm_conf_get(&plan->conf, "SelectType", DEFAULT_SELECT);
	const struct tpu_slurm_setting *theirs = tpu_setup_theirs(plan, "JobSubmitPlugins");
	char *both = tpu_format("%s,%s", theirs ? theirs->value : "",
				tpu_slurm_conf_get(&plan->conf, "JobSubmitPlugins", ""));
	char *submit_plugins = tpu_site_submit_plugins(both);
	bool is_long =
		tpu_site_needs_long_name(&plan->conf) || !strcmp(select, TPU_LONG_SELECT_NAME) ||
		tpu_slurm_list_has(tpu_slurm_conf_get(&plan->conf, "SchedulerParameters", ""),
				   "permit_job_expansion");
	char *listed;

	if (!tpu_starts_with(select, "select/cons_") && !tpu_starts_with(select, "select/tpuslice"))
		tpu_setup_refuse(
			plan,
			"SelectType is %s, and Slurm loses running jobs when that "
			"changes to select/cons_tres, which tpuslice wraps; make that change first",
			select);
	find_plugins(plan, fragment);
	tpu_setup_put(plan, fragment, "SelectType",
		      is_long ? TPU_LONG_SELECT_NAME : "select/tpuslice");
	tpu_setup_put(plan, fragment, "JobSubmitPlugins", submit_plugins);
	if (tpu_plugstack_find(&plan->conf, TPU_SPANK_PLUGIN, &listed, NULL) != TPU_OK)
		tpu_text_printf(&tpu_setup_file(plan, plan->plugstack.path)->appended,
				"required " TPU_SPANK_PLUGIN "\n");
	free(listed);
	free(both);
	free(submit_plugins);
}

/* Slurm does not tell every script where slurm.conf is. */
static void name_script(struct tpu_setup_plan *plan, struct tpu_text *fragment,
			const struct tpu_slurm_script *script)
{
	char *path = tpu_format("%s/libexec/tpuslice/%s", plan->prefix, script->name);
	char *usual = tpu_slurm_conf_default();
	char *resolved[] = { realpath(usual, NULL), realpath(plan->conf.path, NULL) };
	bool is_usual = resolved[0] && resolved[1] && strcmp(resolved[0], resolved[1]) == 0;

	if (!is_usual && (script->on_controller || !tpu_site_is_configless(&plan->conf))) {
		char *name = tpu_format("tpuslice.d/%s", script->name);
		struct tpu_setup_file *wrapper = tpu_setup_file_beside(plan, name);

		tpu_setup_empty(wrapper);
		tpu_text_shell_word(&wrapper->appended,
				    "#!/bin/sh\nexport SLURM_CONF=", plan->conf.path);
		tpu_text_shell_word(&wrapper->appended, "\nexec ", path);
		tpu_text_printf(&wrapper->appended, "\n");
		wrapper->mode = 0755;
		wrapper->is_inert = true;
		free(path);
		free(name);
		path = tpu_strdup(wrapper->path);
	}
	if (strpbrk(path, " \t#\"\\*?["))
		tpu_setup_refuse(plan, "Slurm cannot run %s; it needs a path of plain characters",
				 path);
	tpu_text_printf(fragment, "%s=%s\n", script->key, path);
	free(resolved[0]);
	free(resolved[1]);
	free(usual);
	free(path);
}

static bool checks_health(const struct tpu_setup_plan *plan)
{
	const struct tpu_slurm_setting *interval = tpu_setup_theirs(plan, "HealthCheckInterval");

	return interval && strtoul(interval->value, NULL, 10);
}

static void carry_over(struct tpu_setup_plan *plan, struct tpu_text *config,
		       const struct tpu_slurm_script *script)
{
	const struct tpu_slurm_setting *theirs = tpu_setup_theirs(plan, script->key);
	const char *chained = *tpu_scripts_chained(plan->config, script);
	const struct tpu_slurm_line *line = theirs ? &plan->conf.lines[theirs->line] : NULL;
	struct tpu_error err;

	if (!theirs || !*theirs->value)
		return;
	if (script->may_be_list) {
		if (!strstr(tpu_text_peek(config), theirs->value))
			tpu_text_printf(config,
					"\n# This Slurm itself runs %s=%s of slurm.conf, before "
					"tpuslice's.\n",
					script->key, theirs->value);
		return;
	}
	tpu_setup_set_aside(plan, theirs);
	if (chained && strcmp(chained, theirs->value) != 0)
		tpu_setup_refuse(plan, "%s:%u: %s would no longer run, since %s is %s; remove one",
				 line->file, line->first, theirs->value, script->chain_key,
				 chained);
	else if (!strcmp(script->key, "HealthCheckProgram") && !checks_health(plan) &&
		 !tpu_scripts_find_ours(&plan->conf, script))
		tpu_setup_note(plan,
			       "%s stays off, as HealthCheckInterval was 0. To run it, set %s.",
			       theirs->value, script->chain_key);
	else if (*theirs->value != '/')
		tpu_setup_refuse(plan,
				 "%s:%u: tpuslice is to run %s; install it on the nodes, and give "
				 "its full path",
				 line->file, line->first, theirs->value);
	else if (tpu_trust_scripts(theirs->value, &err) != TPU_OK)
		tpu_setup_refuse(plan, "%s:%u: tpuslice would refuse to run that %s: %s",
				 line->file, line->first, script->key, err.text);
	else if (!chained)
		tpu_text_printf(config, "\n# Your %s, which tpuslice's %s now runs.\n%s=\"%s\"\n",
				script->key, script->name, script->chain_key, theirs->value);
}

/* Includes keep their place relative to it. */
static struct tpu_text *copy_config(struct tpu_setup_plan *plan)
{
	const struct tpu_names *sources = &plan->config->files;
	struct tpu_setup_file *config = tpu_setup_file_beside(plan, TPU_CONFIG_NAME);

	config->is_inert = true;
	if (!sources->count)
		tpu_text_printf(&config->appended, "%s", first_config);
	for (size_t i = 0; i < sources->count; i++) {
		size_t n_directory = basename(sources->items[0]) - sources->items[0];
		struct tpu_setup_file *copy = config;
		char *text;

		if (i && strncmp(sources->items[i], sources->items[0], n_directory) != 0)
			continue;
		if (i)
			copy = tpu_setup_file_beside(plan, sources->items[i] + n_directory);
		copy->is_inert = true;
		tpu_setup_empty(copy);
		if (!plan->failure.code && !tpu_file_read(sources->items[i], TPU_CONFIG_MAX_BYTES,
							  &text, NULL, &plan->failure)) {
			tpu_text_printf(&copy->appended, "%s%s", text,
					*text && text[strlen(text) - 1] != '\n' ? "\n" : "");
			free(text);
		}
	}
	return &config->appended;
}

static void heed(struct tpu_setup_plan *plan, struct tpu_site_advice advice)
{
	for (size_t i = 0; i < advice.count; i++) {
		if (advice.items[i].breaks)
			tpu_setup_refuse(plan, "%s", advice.items[i].text);
		else
			tpu_setup_note(plan, "In slurm.conf: %s.", advice.items[i].text);
	}
}

void tpu_setup_turn_on(struct tpu_setup_plan *plan)
{

	const struct tpu_slurm_setting *interval = tpu_setup_theirs(plan, "HealthCheckInterval");
	struct tpu_text *config = copy_config(plan);
	struct tpu_setup_file *included = tpu_setup_fragment(plan);
	struct tpu_setup_file *file =
		included ? included : tpu_setup_file_beside(plan, TPU_FRAGMENT_NAME);
	struct tpu_text *fragment = &file->appended;
	bool is_on = included;

	file->is_inert = !is_on;
	tpu_setup_empty(file);
	tpu_text_printf(fragment, "# Written by tpuslice setup. slurm.conf includes it last.\n");
	load_plugins(plan, fragment);
	tpu_text_printf(fragment,
			"\n# Form and deform each job's slices, and check each host's chips.\n");
	for (size_t i = 0; i < TPU_SLURM_SCRIPTS; i++) {
		name_script(plan, fragment, &tpu_slurm_scripts[i]);
		carry_over(plan, config, &tpu_slurm_scripts[i]);
	}
	if (!checks_health(plan))
		tpu_text_printf(fragment, "HealthCheckInterval=300\n");
	if (!checks_health(plan) && interval)
		tpu_setup_set_aside(plan, interval);
	tpu_setup_add_hosts(plan, file);
	if (!is_on)
		tpu_text_printf(&tpu_setup_file(plan, plan->conf.path)->appended,
				"Include " TPU_FRAGMENT_NAME "\n");
	if (!is_on && !strstr(plan->config->flattened, "AllowPlainJobs=")) {
		tpu_text_printf(config, "\n# Jobs that were queued for TPU hosts without a shape "
					"still start. Once they have, remove this\n"
					"# line and run scontrol reconfigure, so that no such job "
					"breaks up a cube.\nAllowPlainJobs=yes\n");
		tpu_setup_note(
			plan, "AllowPlainJobs=yes lets the jobs that now wait for TPU hosts start. "
			      "Remove it from " TPU_CONFIG_NAME " once they have.");
	}
	heed(plan, tpu_site_advise(&plan->conf, &plan->config->inventory));
	heed(plan, tpu_site_advise_on_timeouts(&plan->conf, plan->config));
}
