/* What can be told from this machine's files, so also before slurmctld is restarted. */
#include <errno.h>
#include <pwd.h>
#include <slurm/slurm_version.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/chain.h"
#include "lib/client/scripts.h"
#include "lib/model/config/settings.h"
#include "lib/model/config/trust.h"
#include "lib/node/plugin.h"
#include "lib/node/setup.h"
#include "tools/tpuslice/check/check.h"
#include "tools/tpuslice/check/plugin_version.h"

static const char *setting(const struct tpu_check *check, const char *key)
{
	return tpu_slurm_conf_get(&check->slurm_conf, key, "");
}

void tpu_check_timeouts(struct tpu_check *check)
{
	struct tpu_site_advice advice =
		tpu_site_advise_on_timeouts(&check->slurm_conf, check->config);

	tpu_check_report_advice(check, &advice);
	tpu_check_pass(check, "Slurm allows the %u s that forming may take",
		       check->config->form_timeout_s);
}

struct tpu_name tpu_check_version_name(uint32_t version)
{
	struct tpu_name name;

	snprintf(name.text, sizeof(name.text), "%u.%02u.%u", SLURM_VERSION_MAJOR(version),
		 SLURM_VERSION_MINOR(version), SLURM_VERSION_MICRO(version));
	return name;
}

/* Slurm wants the same patch level of most plugins, but only the same release of a SPANK plugin. */
static bool check_version(struct tpu_check *check, const char *path, bool same_patch)
{
	uint32_t mask = same_patch ? UINT32_MAX : ~(uint32_t)SLURM_VERSION_NUM(0, 0, 0xff);
	struct tpu_error err;
	uint32_t version;

	if (tpu_plugin_version(path, &version, &err) != TPU_OK)
		report_error(check, "%s; install tpuslice again", err.text);
	else if ((version ^ check->slurm_version) & mask)
		report_error(check,
			     "%s is built for Slurm %s, but Slurm %s is installed and will "
			     "refuse it; rebuild tpuslice before restarting any daemon",
			     path, tpu_check_version_name(version).text,
			     tpu_check_version_name(check->slurm_version).text);
	else
		return true;
	return false;
}

static bool check_plugin(struct tpu_check *check, const char *name)
{
	struct tpu_error err;
	bool is_good = false;
	char *path;

	if (tpu_plugin_find(&check->slurm_conf, name, &path, &err) == TPU_OK)
		is_good = check_version(check, path, true);
	else
		report_error(check, "%s; install tpuslice on this machine", err.text);
	free(path);
	return is_good;
}

void tpu_check_plugins(struct tpu_check *check)
{
	struct tpu_error err;
	char *path;

	/* tpuslice wraps this one, and it is replaced whenever Slurm is. */
	if (tpu_plugin_find(&check->slurm_conf, "select_cons_tres.so", &path, &err) != TPU_OK ||
	    tpu_plugin_version(path, &check->slurm_version, &err) != TPU_OK) {
		report_error(check, "%s; PluginDir must have Slurm's own plugins too", err.text);
		check->libslurm_unsafe = true;
		free(path);
		return;
	}
	free(path);
	check->libslurm_unsafe = !check_plugin(check, "select_tpuslice.so");
	if (check->on_controller)
		check_plugin(check, "job_submit_tpuslice.so");
	if (check->on_controller &&
	    tpu_slurm_list_has(setting(check, "JobSubmitPlugins"), "tpuslice_size"))
		check_plugin(check, "job_submit_tpuslice_size.so");
	if (tpu_spank_find(&check->slurm_conf, &path, &err) == TPU_OK)
		check_version(check, path, false);
	else
		report_error(check, "%s; this machine needs the plugin and the line 'required %s'",
			     err.text, TPU_SPANK_PLUGIN);
	free(path);
	tpu_check_pass(check, "built for the installed Slurm %s",
		       tpu_check_version_name(check->slurm_version).text);
}

/* False if path is not set, is not to be seen, or is refused. */
static bool check_file(struct tpu_check *check, const char *key, const char *path, bool is_secret,
		       struct stat *status)
{
	struct tpu_error err;

	if (!path)
		return false;
	if (stat(path, status) != 0)
		tpu_check_report(check, errno == EACCES ? TPU_VERDICT_SKIPPED : TPU_VERDICT_ERROR,
				 "%s %s: %s", key, path, strerror(errno));
	else if ((is_secret ? tpu_trust_secret : tpu_trust_file)(path, &err) != TPU_OK)
		report_error(check, "%s is refused: %s", key, err.text);
	else
		return true;
	return false;
}

static void check_program(struct tpu_check *check, const char *key, const char *path)
{
	struct stat status;

	if (!check_file(check, key, path, false, &status))
		return;
	if (S_ISDIR(status.st_mode))
		report_error(check, "%s %s is a directory; name only scripts", key, path);
	else if (!(status.st_mode & S_IXUSR))
		report_error(check, "%s %s cannot be run; run chmod +x on it", key, path);
}

static void check_secret(struct tpu_check *check, const char *key, const char *path)
{
	const char *name = tpu_slurm_conf_get(&check->slurm_conf, "SlurmUser", "root");
	const struct passwd *user = getpwnam(name);
	struct stat status;

	if (check_file(check, key, path, true, &status) && user && user->pw_uid &&
	    status.st_uid != user->pw_uid &&
	    !(status.st_gid == user->pw_gid && status.st_mode & S_IRGRP))
		report_error(check, "SlurmUser cannot read %s %s; run chown %s on it", key, path,
			     name);
}

static void check_service_account(struct tpu_check *check, const char *directory)
{
	char *token = tpu_format("%s/token", directory);
	char *authority = tpu_format("%s/ca.crt", directory);
	struct stat status;

	check_secret(check, "GkeServiceAccount", token);
	check_file(check, "GkeServiceAccount", authority, false, &status);
	free(token);
	free(authority);
}

/* A login node or a controller need not have a node's scripts. */
static void check_chained(struct tpu_check *check, const struct tpu_slurm_script *script,
			  bool is_node)
{
	const char *pattern = *tpu_scripts_chained(check->config, script);
	bool runs_here = script->on_controller ? check->on_controller : is_node;
	glob_t scripts = tpu_chain_list(script->on_controller && !runs_here ? NULL : pattern);

	for (size_t i = 0; i < scripts.gl_pathc; i++) {
		if (runs_here || access(scripts.gl_pathv[i], F_OK) == 0)
			check_program(check, script->chain_key, scripts.gl_pathv[i]);
		else
			tpu_check_report(check, TPU_VERDICT_WARNING,
					 "%s %s is not on this machine; a node that lacks it is "
					 "drained, so run srun tpuslice check",
					 script->chain_key, pattern);
	}
	globfree(&scripts);
}

void tpu_check_files(struct tpu_check *check)
{
	const struct tpu_config *config = check->config;
	struct stat status;

	for (size_t i = 0; i < TPU_SLURM_SCRIPTS; i++)
		check_chained(check, &tpu_slurm_scripts[i], getenv("SLURMD_NODENAME"));
	if (!check->on_controller) {
		tpu_check_pass(check, "this machine's are safe; the rest are on the controller");
		return;
	}
	check_secret(check, "TokenFile", config->token_file);
	if (config->gke_service_account)
		check_service_account(check, config->gke_service_account);
	check_file(check, "ComputeCaFile", config->compute_ca_file, false, &status);
	check_program(check, "StaticHealthProgram", config->static_health_program);
	check_program(check, "FabricProgram", config->fabric_program);
	check_program(check, "NotifyProgram", config->notify_program);
	for (size_t i = 0; i < TPU_SLURM_SCRIPTS; i++)
		if (tpu_slurm_scripts[i].on_controller)
			check_program(
				check, tpu_slurm_scripts[i].key,
				tpu_scripts_find_ours(&check->slurm_conf, &tpu_slurm_scripts[i]));
	tpu_check_pass(check, "scripts and credentials are there, with safe modes");
}

/* Only inside a job on a TPU host: a login has other limits than slurmd gives a task. */
void tpu_check_runtime(struct tpu_check *check)
{
	const char *host = getenv("SLURMD_NODENAME");
	struct tpu_setup setup;

	if (!host || tpu_inventory_host(&check->config->inventory, host) == TPU_NO_HOST)
		return;
	setup = tpu_setup_review(check->config, host);
	for (size_t i = 0; i < TPU_SETUP_TOPICS; i++)
		if (setup.findings[i].code)
			tpu_check_report(check,
					 i == TPU_SETUP_HUGE_PAGES ? TPU_VERDICT_WARNING
								   : TPU_VERDICT_ERROR,
					 "%s", setup.findings[i].text);
	tpu_check_pass(check, "%s has the device modes, locked memory and huge pages for libtpu",
		       host);
}
