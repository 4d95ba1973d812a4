/* What the fabric says, held against the inventory. Asking it also tries the credentials. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "tools/tpuslice/check/check.h"
#include "tools/tpuslice/discover/explore.h"

#define TIMEOUT_MS 120000
#define MAX_DRIFT_SHOWN 10

static void report_survey(struct tpu_check *check, const struct tpu_survey *survey)
{
	const struct tpu_inventory *inventory = &check->config->inventory;
	struct tpu_check_hosts missing = { 0 };
	struct tpu_check_hosts broken = { 0 };

	for (uint32_t id = 0; survey->cubes && id < inventory->n_cubes * TPU_CUBE_HOSTS; id++) {
		enum tpu_host_state state =
			survey->cubes[id / TPU_CUBE_HOSTS].hosts[id % TPU_CUBE_HOSTS];

		if (inventory->hosts[id].name && state > TPU_HOST_HEALTHY &&
		    state != TPU_HOST_MAINTENANCE && state != TPU_HOST_PREEMPTING)
			tpu_check_add_host(check, state >= TPU_HOST_MISSING ? &missing : &broken,
					   inventory->hosts[id].name);
	}
	tpu_check_report_hosts(
		check, TPU_VERDICT_WARNING, &missing,
		"no such VM is running in its cube; start it, or write - in the cube's Nodes");
	tpu_check_report_hosts(check, TPU_VERDICT_WARNING, &broken, "the fabric reports a fault");
}

static enum tpu_status check_health(struct tpu_check *check, struct tpu_fabric *fabric,
				    struct tpu_error *err)
{
	uint32_t n_cubes = check->config->inventory.n_cubes;
	uint32_t *cubes = tpu_alloc(n_cubes + 1, sizeof(*cubes));
	struct tpu_survey survey = { 0 };
	enum tpu_status status;

	for (uint32_t i = 0; i < n_cubes; i++)
		cubes[i] = i;
	status = tpu_fabric_survey(fabric, cubes, n_cubes, tpu_now_ms() + TIMEOUT_MS, &survey, err);
	report_survey(check, &survey);
	tpu_survey_clear(&survey);
	free(cubes);
	return status;
}

static bool has_listable_pod(const struct tpu_inventory *inventory)
{
	for (uint32_t i = 0; i < inventory->n_pods; i++)
		if (tpu_fabric_can_list(inventory->pods[i].fabric))
			return true;
	return false;
}

/* Hardware that the inventory leaves out, or that is away for repair, harms no job. */
static enum tpu_verdict verdict_of(const struct tpu_drift *drift)
{
	static const char *const harmless[] = { "added", "missing", "ends" };

	for (size_t i = 0; i < TPU_COUNT(harmless); i++)
		if (strcmp(drift->kind, harmless[i]) == 0)
			return TPU_VERDICT_WARNING;
	return TPU_VERDICT_ERROR;
}

static enum tpu_status check_drift(struct tpu_check *check, struct tpu_fabric *fabric,
				   struct tpu_error *err)
{
	struct tpu_draft draft = { .config = check->config };
	enum tpu_status status =
		tpu_draft_explore(&draft, fabric, tpu_now_ms() + TIMEOUT_MS, false, err);
	enum tpu_verdict worst = TPU_VERDICT_WARNING;

	for (size_t i = 0; status == TPU_OK && i < draft.n_drift; i++) {
		const struct tpu_drift *drift = &draft.drift[i];

		if (i < MAX_DRIFT_SHOWN)
			tpu_check_report(check, verdict_of(drift),
					 "%s %s: %s; tpuslice discover mends the inventory",
					 drift->cube, drift->kind, drift->text);
		else if (verdict_of(drift) > worst)
			worst = verdict_of(drift);
	}
	if (status == TPU_OK && draft.n_drift > MAX_DRIFT_SHOWN)
		tpu_check_report(check, worst, "and %zu more; tpuslice discover --drift lists them",
				 draft.n_drift - MAX_DRIFT_SHOWN);
	tpu_draft_clear(&draft);
	return status;
}

void tpu_check_fabric(struct tpu_check *check)
{
	struct tpu_fabric *fabric = NULL;
	struct tpu_error err;
	enum tpu_status status = TPU_OK;

	tpu_fabric_create(check->config, check->controller.state_directory, &fabric);

	if (has_listable_pod(&check->config->inventory))
		status = check_drift(check, fabric, &err);
	if (status == TPU_OK)
		status = check_health(check, fabric, &err);
	if (status != TPU_OK)
		tpu_check_report(check, TPU_VERDICT_ERROR, "%s", err.text);
	tpu_check_pass(check, "nothing that it reports is broken or differs from the inventory");
	tpu_fabric_destroy(fabric);
}
