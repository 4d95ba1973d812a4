/* Whether slurm.conf has our lines, what they override, and what of the site's would break us. */
#include <string.h>
#include <strings.h>

#include "lib/client/scripts.h"
#include "tools/tpuslice/check/check.h"
#include "tools/tpuslice/check/site.h"

#define INCLUDE_LAST "include " TPU_FRAGMENT_NAME " last"

static const char *setting(const struct tpu_check *check, const char *key)
{
	return tpu_slurm_conf_get(&check->slurm_conf, key, "");
}

static void report_line(struct tpu_check *check, enum tpu_verdict verdict,
			const struct tpu_slurm_setting *theirs, char *consequence)
{
	const struct tpu_slurm_line *line = &check->slurm_conf.lines[theirs->line];

	tpu_check_report(check, verdict, "%s:%u: %s=%s %s", line->file, line->first, theirs->key,
			 theirs->value, consequence);
	free(consequence);
}

/* The setting that would count, were it not for the last one. */
static const struct tpu_slurm_setting *overridden(const struct tpu_check *check, const char *key)
{
	const struct tpu_slurm_setting *last = tpu_slurm_conf_last(&check->slurm_conf, key);

	for (const struct tpu_slurm_setting *at = last; last && at != check->slurm_conf.settings;)
		if (!strcasecmp((--at)->key, key) && strcmp(at->value, last->value) != 0)
			return at;
	return NULL;
}

static void check_select(struct tpu_check *check)
{
	const char *select = tpu_slurm_conf_get(&check->slurm_conf, "SelectType", "not set");
	const struct tpu_slurm_setting *theirs = overridden(check, "SelectType");
	const char *needs_name = tpu_site_needs_long_name(&check->slurm_conf);

	if (!tpu_starts_with(select, "select/tpuslice")) {
		report_error(check, "SelectType is %s, not select/tpuslice; " INCLUDE_LAST, select);
		return;
	}
	if (theirs && !tpu_starts_with(theirs->value, "select/tpuslice"))
		report_line(check, TPU_VERDICT_WARNING, theirs,
			    tpu_format("is overridden by %s, which gives other jobs to "
				       "select/cons_tres; remove the line",
				       select));
	if (needs_name && !strstr(select, "cons_tres"))
		report_error(check,
			     "with %s, slurmctld starts only under SelectType=" TPU_LONG_SELECT_NAME
			     ", which is the same plugin; write that last",
			     needs_name);
}

static void check_submit_plugins(struct tpu_check *check)
{
	const struct tpu_slurm_setting *theirs = overridden(check, "JobSubmitPlugins");
	const char *list = setting(check, "JobSubmitPlugins");
	char *both = tpu_format("%s,%s", theirs ? theirs->value : "", list);
	char *kept = tpu_site_submit_plugins(list);
	char *wanted = tpu_site_submit_plugins(both);

	if (!tpu_slurm_list_has(list, "tpuslice"))
		report_error(check,
			     "JobSubmitPlugins lacks tpuslice; make the last such line "
			     "JobSubmitPlugins=%s",
			     kept);
	else if (theirs && strlen(wanted) != strlen(kept))
		report_line(check, TPU_VERDICT_ERROR, theirs,
			    tpu_format("is overridden, so that filter is off; write "
				       "JobSubmitPlugins=%s last",
				       wanted));
	else if (!tpu_starts_with(list, "tpuslice") && tpu_starts_with(kept, "tpuslice_size,"))
		report_error(
			check,
			"under JobSubmitPlugins=%s your filter sees no node count of a TPU job, "
			"so any slice passes its limits; write JobSubmitPlugins=%s",
			list, kept);
	else if (strcmp(list, kept) != 0 && tpu_starts_with(kept, "tpuslice_size,"))
		report_warning(check,
			       "under JobSubmitPlugins=%s your filter can undo what tpuslice has "
			       "checked and recorded; write JobSubmitPlugins=%s",
			       list, kept);
	free(both);
	free(kept);
	free(wanted);
}

static void check_script(struct tpu_check *check, const struct tpu_slurm_script *script)
{
	const struct tpu_slurm_setting *theirs =
		tpu_scripts_find_dropped(&check->slurm_conf, script);
	const char *chained = *tpu_scripts_chained(check->config, script);

	if (!tpu_scripts_find_ours(&check->slurm_conf, script))
		report_error(check,
			     "%s is not tpuslice's %s; " INCLUDE_LAST
			     ", and give any script of your own as %s in tpuslice.conf",
			     script->key, script->name, script->chain_key);
	else if (theirs && !chained)
		report_line(check, TPU_VERDICT_ERROR, theirs,
			    tpu_format("is overridden and does not run; give its full path, or "
				       "that as %s in tpuslice.conf",
				       script->chain_key));
	else if (theirs && strcmp(theirs->value, chained) != 0)
		report_line(check, TPU_VERDICT_WARNING, theirs,
			    tpu_format("is overridden and does not run, since %s is %s; remove one",
				       script->chain_key, chained));
}

static void name_chained_scripts(struct tpu_check *check)
{
	for (size_t i = 0; i < TPU_SLURM_SCRIPTS; i++) {
		const struct tpu_slurm_script *script = &tpu_slurm_scripts[i];
		const struct tpu_slurm_setting *theirs =
			tpu_scripts_find_dropped(&check->slurm_conf, script);
		const char *chained = *tpu_scripts_chained(check->config, script);

		if (theirs && chained && strcmp(theirs->value, chained) == 0)
			report_line(check, TPU_VERDICT_OK, theirs,
				    tpu_format("is overridden, and tpuslice's %s runs it",
					       script->name));
	}
}

static void check_health_interval(struct tpu_check *check)
{
	const struct tpu_slurm_setting *theirs = overridden(check, "HealthCheckInterval");
	const struct tpu_slurm_setting *last =
		tpu_slurm_conf_last(&check->slurm_conf, "HealthCheckInterval");

	if (!last || !strtoul(last->value, NULL, 10))
		report_warning(
			check,
			"HealthCheckInterval is 0, so idle hosts go unchecked; set it to 300");
	else if (theirs &&
		 !strcmp(basename(check->slurm_conf.lines[last->line].file), TPU_FRAGMENT_NAME))
		report_line(check, TPU_VERDICT_WARNING, theirs,
			    tpu_format("is overridden by %s; remove the line, or move it after the "
				       "Include",
				       last->value));
}

/* The nodes may still have files of their own, so this is no error. */
static void check_configless(struct tpu_check *check)
{
	const struct tpu_slurm_conf *conf = &check->slurm_conf;
	const struct tpu_names *files = &check->config->files;

	if (!tpu_site_is_configless(conf))
		return;
	for (size_t i = 0; i < conf->n_lines; i++) {
		const char *included = tpu_slurm_line_included(conf->lines[i].text);

		if (included && strchr(included, '/') &&
		    !strcmp(basename(included), TPU_FRAGMENT_NAME))
			report_warning(
				check,
				"%s:%u: configless nodes are not sent a file that is included by "
				"its path; write Include " TPU_FRAGMENT_NAME,
				conf->lines[i].file, conf->lines[i].first);
	}
	for (size_t i = 0; i < files->count; i++)
		if (!tpu_config_file_travels(files->items[i], files->items[0]))
			report_warning(
				check,
				"configless nodes are not sent %s, and are drained without it; put "
				"it beside slurm.conf, readable by all",
				files->items[i]);
}

void tpu_check_slurm_conf(struct tpu_check *check)
{
	struct tpu_site_advice advice =
		tpu_site_advise(&check->slurm_conf, &check->config->inventory);

	check_select(check);
	check_submit_plugins(check);
	for (size_t i = 0; i < TPU_SLURM_SCRIPTS; i++)
		check_script(check, &tpu_slurm_scripts[i]);
	check_health_interval(check);
	check_configless(check);
	tpu_check_report_advice(check, &advice);
	tpu_check_pass(check, "%s has every line", check->slurm_conf.path);
	name_chained_scripts(check);
}
