#include "lib/reconcile/script.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/chain.h"
#include "lib/client/scripts.h"
#include "lib/fabric/exchanges.h"
#include "lib/model/config/slurm_conf.h"
#include "lib/model/config/trust.h"

/* The site's scripts need neither slurmctld nor a sound inventory. */
static void load_settings_alone(struct tpu_config **config)
{
	char *slurm_conf = tpu_slurm_conf_find();
	char *path = tpu_config_path(slurm_conf);

	tpu_config_load_settings(path, config, NULL);
	free(path);
	free(slurm_conf);
}

enum tpu_status tpu_script_open(struct tpu_script *script, const char *actor, struct tpu_error *err)
{
	const char *id_text = getenv("SLURM_JOB_ID");
	enum tpu_status status;
	uint64_t id;

	*script = (struct tpu_script){ .has_slices = getenv("SPANK_" TPU_GRANTED_VARIABLE) };
	if (!id_text || !tpu_parse_number(id_text, UINT32_MAX, &id))
		return tpu_fail(err, TPU_BAD_INPUT,
				"SLURM_JOB_ID is not set; only slurmctld runs this subcommand");
	script->job_id = id;
	status = tpu_site_open(&script->site, actor, err);
	if (!script->site.config)
		load_settings_alone(&script->site.config);
	if (script->site.config)
		tpu_scripts_adopt_local(script->site.config);
	if (status == TPU_OK && script->has_slices)
		status = tpu_job_load(script->job_id, &script->job, err);
	if (script->job.has_record) {
		script->own = (struct tpu_jobs){ &script->job, .count = 1 };
		script->site.jobs = &script->own;
	}
	/* A user can set the variable, but cannot unset it. */
	if (status == TPU_OK && !script->job.has_record && !script->job.record_unreadable)
		script->has_slices = false;
	if (script->job.has_record && strcmp(script->job.name, TPU_SELFTEST_JOB) == 0 &&
	    (!script->job.user || script->job.user == script->site.controller.slurm_user))
		tpu_exchanges_record(tpu_site_open_file(&script->site, TPU_SELFTEST_FILE, O_APPEND),
				     actor);
	if (status != TPU_OK)
		tpu_site_log(&script->site, script->job_id, "%s", err->text);
	return status;
}

int tpu_script_chain(const struct tpu_script *script, const char *path)
{
	struct tpu_error err;
	int exit_status;

	if (tpu_trust_scripts(path, &err) != TPU_OK) {
		tpu_site_log(&script->site, script->job_id, "not running %s: %s", path, err.text);
		return EXIT_FAILURE;
	}
	exit_status = tpu_chain_run(path);
	if (exit_status)
		tpu_site_log(&script->site, script->job_id, "%s ended with status %d", path,
			     exit_status);
	return exit_status;
}

void tpu_script_close(struct tpu_script *script)
{
	tpu_job_clear(&script->job);
	tpu_site_close(&script->site);
}

int tpu_script_fail(const struct tpu_error *err)
{
	fprintf(stderr, "tpuslice: %s\n", err->text);
	return EXIT_FAILURE;
}
