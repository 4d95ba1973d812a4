/* The edits that unload tpuslice, whether setup or an admin had loaded it. */
#include <slurm/slurm_version.h>
#include <string.h>
#include <strings.h>

#include "lib/client/scripts.h"
#include "lib/node/plugin.h"
#include "tools/tpuslice/setup/setup.h"

#define DEFAULTS_TO_CONS_TRES (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0))

static struct tpu_text *end_of_conf(struct tpu_setup_plan *plan)
{
	return &tpu_setup_file(plan, plan->conf.path)->appended;
}

/* NULL if nothing is left. ours is a list of names, which an item may follow with a count. */
static char *without(const char *list, const char *ours)
{
	struct tpu_text kept = { 0 };
	char *copy = tpu_strdup(list);

	for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
		char *name = tpu_format("%.*s", (int)strcspn(basename(item), ":"), basename(item));

		if (*name && !tpu_slurm_list_has(ours, name))
			tpu_text_printf(&kept, "%s%s", kept.length ? "," : "", item);
		free(name);
	}
	free(copy);
	return kept.length ? tpu_text_take(&kept) : NULL;
}

/* What the site has added to the list in our fragment moves to slurm.conf. */
static void strip(struct tpu_setup_plan *plan, const char *key, const char *ours)
{
	for (size_t i = 0; i < plan->conf.n_lines; i++) {
		const struct tpu_slurm_line *line = &plan->conf.lines[i];
		char *list = tpu_slurm_line_get(line->text, key);
		char *kept = list ? without(list, ours) : NULL;

		if (kept && tpu_setup_in_fragment(line))
			tpu_text_printf(end_of_conf(plan), "%s=%s\n", key, kept);
		else if (list && *list && !tpu_setup_in_fragment(line) &&
			 (!kept || strcmp(kept, list) != 0))
			tpu_setup_set(plan, line, key, kept);
		free(list);
		free(kept);
	}
}

static void unload_plugins(struct tpu_setup_plan *plan)
{
	const struct tpu_slurm_conf *conf = &plan->conf;
	const struct tpu_slurm_setting *select = tpu_setup_theirs(plan, "SelectType");

	for (size_t i = 0; i < conf->n_lines; i++) {
		const char *included = tpu_slurm_line_included(conf->lines[i].text);

		if (included && strcmp(basename(included), TPU_FRAGMENT_NAME) == 0)
			tpu_setup_remove(plan, &conf->lines[i]);
	}
	for (size_t i = 0; i < plan->plugstack.n_lines; i++) {
		char *path =
			tpu_plugstack_line_loads(plan->plugstack.lines[i].text, TPU_SPANK_PLUGIN);

		if (path)
			tpu_setup_remove(plan, &plan->plugstack.lines[i]);
		free(path);
	}
	if (select)
		tpu_setup_set(plan, &conf->lines[select->line], "SelectType", "select/cons_tres");
	else if (!DEFAULTS_TO_CONS_TRES)
		tpu_text_printf(end_of_conf(plan), "SelectType=select/cons_tres\n");
	strip(plan, "JobSubmitPlugins", "tpuslice,tpuslice_size");
	/* Saved state may still name our select plugin. */
	if (!tpu_setup_theirs(plan, "PluginDir"))
		strip(plan, "PluginDir", "");
}

/* Returns whether it found any. wanted, unless NULL, is the only value to bring back. */
static bool bring_back(struct tpu_setup_plan *plan, const char *key, const char *wanted)
{
	bool found = false;

	for (size_t i = 0; i < plan->conf.n_files; i++) {
		struct tpu_setup_file *file = tpu_setup_file(plan, plan->conf.files[i]);

		for (char **line = file->lines; line && line < file->lines + file->n_lines;
		     line++) {
			char *theirs = *line && tpu_starts_with(*line, TPU_SET_ASIDE)
					       ? *line + strlen(TPU_SET_ASIDE)
					       : NULL;
			char *value = theirs ? tpu_slurm_line_get(theirs, key) : NULL;

			if (value && (!wanted || strcmp(value, wanted) == 0)) {
				memmove(*line, theirs, strlen(theirs) + 1);
				found = true;
			}
			free(value);
		}
	}
	return found;
}

static void restore_script(struct tpu_setup_plan *plan, const struct tpu_slurm_script *script)
{
	const struct tpu_slurm_conf *conf = &plan->conf;
	const char *chained = *tpu_scripts_chained(plan->config, script);
	const char *ours = tpu_scripts_find_ours(conf, script);
	const struct tpu_slurm_setting *theirs = tpu_setup_theirs(plan, script->key);
	bool is_listed =
		chained && (script->may_be_list ? tpu_scripts_lists(conf, script, chained)
						: theirs && strcmp(theirs->value, chained) == 0);

	for (size_t i = 0; ours && i < conf->n_settings; i++) {
		const struct tpu_slurm_line *line = &conf->lines[conf->settings[i].line];

		if (!strcasecmp(conf->settings[i].key, script->key) &&
		    !tpu_setup_in_fragment(line) &&
		    tpu_scripts_is_ours(conf->settings[i].value, ours))
			tpu_setup_set(plan, line, script->key, NULL);
	}
	if (!bring_back(plan, script->key, chained) && chained && !is_listed)
		tpu_text_printf(end_of_conf(plan), "%s=%s\n", script->key, chained);
}

static void restore_health_interval(struct tpu_setup_plan *plan)
{
	static const char key[] = "HealthCheckInterval";

	if (!plan->config->chain_health_check)
		bring_back(plan, key, NULL);
	else if (!tpu_setup_theirs(plan, key))
		strip(plan, key, "");
}

/* Whether any line of the site's has the item in the list of that key. */
static bool is_used(const struct tpu_slurm_conf *conf, const char *key, const char *item)
{
	bool used = false;

	for (size_t i = 0; i < conf->n_lines && !used; i++) {
		char *list = tpu_slurm_line_get(conf->lines[i].text, key);

		used = list && !tpu_setup_in_fragment(&conf->lines[i]) &&
		       tpu_slurm_list_has(list, item);
		free(list);
	}
	return used;
}

/* slurmctld does not start if a line names a GRES or a node set that is gone. */
static void remove_unused(struct tpu_setup_plan *plan)
{
	const struct tpu_slurm_conf *conf = &plan->conf;
	const struct tpu_setup_file *fragment = tpu_setup_fragment(plan);
	bool keeps_chips = !fragment || !fragment->before ||
			   !strstr(fragment->before, TPU_CHIPS_ADDED) ||
			   is_used(conf, "TRESBillingWeights", TPU_CHIP_GRES) ||
			   is_used(conf, "PriorityWeightTRES", TPU_CHIP_GRES);
	const char *unwanted = keeps_chips ? "" : TPU_CHIP_GRES;

	strip(plan, "GresTypes", unwanted);
	strip(plan, "AccountingStorageTRES", unwanted);
	strip(plan, "Gres", unwanted);
	for (size_t i = 0; i < conf->n_lines; i++) {
		char *name = tpu_slurm_line_get(conf->lines[i].text, "NodeSet");

		if (name && tpu_setup_in_fragment(&conf->lines[i]) && is_used(conf, "Nodes", name))
			tpu_text_printf(end_of_conf(plan), "%s\n", conf->lines[i].text);
		free(name);
	}
}

void tpu_setup_turn_off(struct tpu_setup_plan *plan)
{
	if (!tpu_starts_with(tpu_slurm_conf_get(&plan->conf, "SelectType", ""), "select/tpuslice"))
		tpu_setup_refuse(plan, "%s does not load tpuslice, so there is nothing to remove",
				 plan->conf.path);
	unload_plugins(plan);
	for (size_t i = 0; i < TPU_SLURM_SCRIPTS; i++)
		restore_script(plan, &tpu_slurm_scripts[i]);
	restore_health_interval(plan);
	remove_unused(plan);
	tpu_setup_note(
		plan,
		"Let the TPU jobs end first, and take no new ones: nothing would form or deform "
		"their slices. scontrol update PartitionName=NAME State=DRAIN does that.");
	if (plan->config->slice_linger_s)
		tpu_setup_note(plan,
			       "Warm slices would stay formed. Set SliceLinger=0 and run scontrol "
			       "reconfigure first, and wait until tpuslice map shows none.");
}
