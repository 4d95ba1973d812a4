#include "lib/model/config/settings.h"

#include <string.h>
#include <strings.h>

#include "lib/model/config/generations.h"

#define DAY_S 86400

#define CLUSTER(key_, type, field)                                                                 \
	.key = (key_), .parse = tpu_value_##type, .offset = offsetof(struct tpu_config, field)
#define ENTRY(key_, type, field)                                                                   \
	.key = (key_), .parse = tpu_value_##type, .offset = offsetof(struct tpu_entry, field)
#define WORDS(array) .words = (array), .max = TPU_COUNT(array) - 1

static const char *const health_names[] = {
	[TPU_HEALTH_HEALTHY] = "healthy",
	[TPU_HEALTH_DEGRADED] = "degraded",
};

static const struct tpu_setting cluster_rows[] = {
	{ CLUSTER("Fabric", choice, fabric), WORDS(tpu_fabric_names), .initial = "compute" },
	{ CLUSTER("FabricProgram", path, fabric_program) },
	{ CLUSTER("StaticHealthProgram", path, static_health_program) },
	{ CLUSTER("ComputeEndpoint", url, compute_endpoint) },
	{ CLUSTER("ComputeCaFile", path, compute_ca_file) },
	{ CLUSTER("FabricRequestRate", number, fabric_request_rate), .initial = "12",
	  .max = 100000 },
	{ CLUSTER("FabricProxy", url, fabric_proxy) },
	{ CLUSTER("Project", project, project) },
	{ CLUSTER("Zone", name, zone) },
	{ CLUSTER("TokenFile", path, token_file) },
	{ CLUSTER("TokenCommand", text, token_command) },
	{ CLUSTER("TokenUrl", url, token_url) },
	{ CLUSTER("GkeEndpoint", url, gke_endpoint) },
	{ CLUSTER("GkeServiceAccount", path, gke_service_account) },
	{ CLUSTER("FormTimeout", seconds, form_timeout_s), .initial = "420", .min = 1,
	  .max = DAY_S },
	{ CLUSTER("DeformTimeout", seconds, deform_timeout_s), .initial = "300", .min = 1,
	  .max = DAY_S },

	{ CLUSTER("AllowPlainJobs", bool, allow_plain_jobs), .initial = "no" },
	{ CLUSTER("DefaultHealth", choice, default_health), WORDS(health_names),
	  .initial = "degraded" },
	{ CLUSTER("DefaultFallback", fallback, default_fallback), .initial = "none" },
	{ CLUSTER("DefaultWatchdog", seconds, default_watchdog_s), .max = TPU_MAX_WATCHDOG_S },
	{ CLUSTER("FallbackAfter", seconds, fallback_after_s), .initial = "60", .max = 7 * DAY_S },
	{ CLUSTER("MaxRecoveries", number, max_recoveries), .initial = "5", .max = 1000 },
	{ CLUSTER("ProgressTime", seconds, progress_time_s), .initial = "600", .max = 7 * DAY_S },
	{ CLUSTER("CheckpointTime", seconds, checkpoint_time_s), .initial = "60", .max = DAY_S },
	{ CLUSTER("FaultGrace", seconds, fault_grace_s), .initial = "30", .max = 3600 },
	{ CLUSTER("SpareCubes", number, spare_cubes), .initial = "0", .max = TPU_MAX_POD_CUBES },
	{ CLUSTER("StarvationAfter", seconds, starvation_after_s), .initial = "86400",
	  .max = 365 * DAY_S },
	{ CLUSTER("SliceLinger", seconds, slice_linger_s), .initial = "0", .max = DAY_S },

	{ CLUSTER("ProbeIntervalMs", number, probe_interval_ms), .initial = "500", .min = 100,
	  .max = 30000 },
	{ CLUSTER("SurveyInterval", seconds, survey_interval_s), .initial = "5", .min = 1,
	  .max = 3600 },
	{ CLUSTER("MaintenanceLead", seconds, maintenance_lead_s), .initial = "3600",
	  .max = 30 * DAY_S },
	{ CLUSTER("Probation", seconds, probation_s), .initial = "60", .max = 7 * DAY_S },
	{ CLUSTER("MaxProbation", seconds, max_probation_s), .initial = "86400", .max = 7 * DAY_S },

	{ CLUSTER("MaxAutoDrain", percent, max_auto_drain) },
	{ CLUSTER("NotifyProgram", path, notify_program) },
	{ CLUSTER("EventRetention", seconds, event_retention_s), .initial = "7776000", .min = DAY_S,
	  .max = 3650 * DAY_S },
	{ CLUSTER("CheckHosts", bool, check_hosts), .initial = "yes" },
	{ CLUSTER("BurnInProgram", path, burn_in_program) },
	{ CLUSTER("BindTasks", bool, bind_tasks), .initial = "yes" },
	{ CLUSTER("TrustedNetwork", bool, trusted_network), .initial = "no" },
	{ CLUSTER("ChipReleaseTimeout", seconds, chip_release_timeout_s), .initial = "60",
	  .max = DAY_S },
	{ CLUSTER("SysfsRoot", path, sysfs_root), .initial = "/" },
	{ CLUSTER("DeviceRoot", path, device_root), .initial = "/dev" },
	{ CLUSTER("LibtpuLockFile", path, libtpu_lock_file), .initial = "/tmp/libtpu_lockfile" },
	{ CLUSTER("CompilationCache", storage, compilation_cache) },

	{ CLUSTER("PathwaysLauncher", text, pathways_launcher) },
	{ CLUSTER("PathwaysServerImage", text, pathways_server_image) },
	{ CLUSTER("PathwaysProxyImage", text, pathways_proxy_image) },
	{ CLUSTER("PathwaysScratch", storage, pathways_scratch) },
	{ CLUSTER("PathwaysFlagNames", text, pathways_flag_names) },

	{ CLUSTER("ChainProlog", path, chain_prolog) },
	{ CLUSTER("ChainEpilog", path, chain_epilog) },
	{ CLUSTER("ChainPrologSlurmctld", path, chain_prolog_slurmctld) },
	{ CLUSTER("ChainEpilogSlurmctld", path, chain_epilog_slurmctld) },
	{ CLUSTER("ChainHealthCheck", path, chain_health_check) },
};

static const struct tpu_setting pod_rows[] = {
	{ ENTRY("Pod", name, name) },
	{ ENTRY("Generation", generation, generation) },
	{ ENTRY("Fabric", choice, fabric), WORDS(tpu_fabric_names) },
	{ ENTRY("Project", project, project) },
	{ ENTRY("Zone", name, zone) },
	{ ENTRY("MaxCubes", number, max_cubes), .min = 1, .max = TPU_MAX_POD_CUBES },
	{ ENTRY("ChipsPerHost", number, chips_per_host), .initial = "4", .min = 1, .max = 8 },
	{ ENTRY("Spot", bool, spot) },
	{ ENTRY("EndTime", time, end_time) },
};

static const struct tpu_setting cube_rows[] = {
	{ ENTRY("Cube", name, name) },
	{ ENTRY("Pod", name, pod) },
	{ ENTRY("Nodes", text, nodes) },
	{ ENTRY("Instances", text, instances) },
	{ ENTRY("InstanceGroup", name, instance_group) },
	{ ENTRY("Spot", bool, spot) },
	{ ENTRY("EndTime", time, end_time) },
};

static const struct tpu_setting slice_rows[] = {
	{ ENTRY("Slice", name, name) },      { ENTRY("Pod", name, pod) },
	{ ENTRY("Topology", shape, shape) }, { ENTRY("Twisted", bool, twisted) },
	{ ENTRY("Nodes", text, nodes) },     { ENTRY("Instances", text, instances) },
	{ ENTRY("Spot", bool, spot) },       { ENTRY("EndTime", time, end_time) },
};

const struct tpu_settings tpu_cluster_settings = {
	"a line without Pod=, Cube= or Slice=",
	cluster_rows,
	TPU_COUNT(cluster_rows),
};

const struct tpu_settings tpu_entry_settings[TPU_ENTRY_KINDS] = {
	[TPU_ENTRY_CUBE] = { "a Cube line", cube_rows, TPU_COUNT(cube_rows) },
	[TPU_ENTRY_SLICE] = { "a Slice line", slice_rows, TPU_COUNT(slice_rows) },
	[TPU_ENTRY_POD] = { "a Pod line", pod_rows, TPU_COUNT(pod_rows) },
};

const struct tpu_setting *tpu_settings_find(const struct tpu_settings *settings, const char *key)
{
	for (size_t i = 0; i < settings->n_rows; i++)
		if (strcasecmp(key, settings->rows[i].key) == 0)
			return &settings->rows[i];
	return NULL;
}

static enum tpu_status store(const struct tpu_setting *setting, const char *text, void *target,
			     struct tpu_error *err)
{
	if (setting->parse(setting, text, (char *)target + setting->offset, err) != TPU_OK)
		return tpu_error_prefix(err, "%s=%.60s", setting->key, text);
	return TPU_OK;
}

enum tpu_status tpu_settings_set_defaults(const struct tpu_settings *settings, void *target,
					  struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;

	for (size_t i = 0; i < settings->n_rows && status == TPU_OK; i++)
		if (settings->rows[i].initial)
			status = store(&settings->rows[i], settings->rows[i].initial, target, err);
	return status;
}

static enum tpu_status refuse_key(const struct tpu_settings *here, const char *key,
				  struct tpu_error *err)
{
	struct tpu_suggestion suggestion = { .typed = key };

	if (strcasecmp(key, TPU_INCLUDE_KEY) == 0)
		return tpu_fail(err, TPU_BAD_INPUT, "Include needs a line of its own");
	for (size_t i = 0; i < here->n_rows; i++)
		tpu_suggestion_offer(&suggestion, here->rows[i].key);
	for (size_t kind = 0; kind <= TPU_ENTRY_KINDS; kind++) {
		const struct tpu_settings *other =
			kind < TPU_ENTRY_KINDS ? &tpu_entry_settings[kind] : &tpu_cluster_settings;

		if (tpu_settings_find(other, key))
			return tpu_fail(err, TPU_BAD_INPUT, "%s belongs on %s, not on %s", key,
					other->place, here->place);
		if (kind < TPU_ENTRY_KINDS)
			tpu_suggestion_offer(&suggestion, other->rows[0].key);
	}
	if (tpu_settings_find(&tpu_generation_settings, key))
		return tpu_fail(err, TPU_BAD_INPUT, "%s belongs on %s, not on %s", key,
				tpu_generation_settings.place, here->place);
	tpu_suggestion_offer(&suggestion, TPU_INCLUDE_KEY);
	if (suggestion.best)
		return tpu_fail(err, TPU_BAD_INPUT, "unknown key %s; did you mean %s?", key,
				suggestion.best);
	return tpu_fail(err, TPU_BAD_INPUT, "unknown key %s; tpuslice.conf(5) lists the keys", key);
}

enum tpu_status tpu_settings_apply(const struct tpu_settings *settings,
				   struct tpu_statement *statement, void *target,
				   struct tpu_error *err)
{
	for (size_t i = 0; i < statement->n_pairs; i++) {
		struct tpu_pair *pair = &statement->pairs[i];
		const struct tpu_setting *setting = tpu_settings_find(settings, pair->key);

		if (!setting)
			return refuse_key(settings, pair->key, err);
		tpu_copy(pair->key, sizeof(pair->key), setting->key);
		for (size_t earlier = 0; earlier < i; earlier++)
			if (strcmp(statement->pairs[earlier].key, pair->key) == 0)
				return tpu_fail(err, TPU_BAD_INPUT, "%s is given twice on one line",
						pair->key);
		if (store(setting, pair->value.data, target, err) != TPU_OK)
			return err->code;
	}
	return TPU_OK;
}

void tpu_settings_clear(const struct tpu_settings *settings, void *target)
{
	for (size_t i = 0; i < settings->n_rows; i++)
		tpu_value_clear(&settings->rows[i], (char *)target + settings->rows[i].offset);
}
