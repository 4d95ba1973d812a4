#include "lib/model/config/requirements.h"

static int count_token_sources(const struct tpu_config *config)
{
	return !!config->token_file + !!config->token_command + !!config->token_url;
}

/* The first setting that the pod's fabric needs and lacks, or NULL. */
static const char *missing_setting(const struct tpu_config *config, const struct tpu_pod *pod)
{
	switch (pod->fabric) {
	case TPU_FABRIC_COMPUTE:
		if (!config->compute_endpoint)
			return "ComputeEndpoint=";
		if (!pod->project)
			return "Project=";
		if (!pod->zone)
			return "Zone=";
		return count_token_sources(config) ? NULL
						   : "TokenFile=, TokenCommand= or TokenUrl=";
	case TPU_FABRIC_GKE:
		if (!config->gke_endpoint)
			return "GkeEndpoint=";
		return config->gke_service_account ? NULL : "GkeServiceAccount=";
	case TPU_FABRIC_EXEC:
		return config->fabric_program ? NULL : "FabricProgram=";
	default:
		return NULL;
	}
}

enum tpu_status tpu_config_check_pod(const struct tpu_config *config, const struct tpu_pod *pod,
				     struct tpu_error *err)
{
	const char *missing = missing_setting(config, pod);

	if (missing)
		return tpu_fail(err, TPU_BAD_INPUT, "pod %s has Fabric=%s, which needs %s",
				pod->name, tpu_fabric_names[pod->fabric], missing);
	return TPU_OK;
}

enum tpu_status tpu_config_check_conflicts(const struct tpu_config *config, struct tpu_error *err)
{
	if (count_token_sources(config) > 1)
		return tpu_fail(err, TPU_BAD_INPUT,
				"keep only one of TokenFile, TokenCommand and TokenUrl");
	return TPU_OK;
}
