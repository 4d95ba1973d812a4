/* What the fabric and Slurm say of the cubes, held against what tpuslice expects. */
#include <string.h>

#include "lib/base/clock.h"
#include "lib/node/script.h"
#include "tools/tpuslice/discover/explore.h"
#include "tools/tpuslice/selftest/selftest.h"

static const char *cube_name(const struct tpu_selftest *test, uint32_t i)
{
	return test->site.config->inventory.cubes[test->cubes[i]].name;
}

/* i counts the hosts of the test's cubes. */
static const char *host_name(const struct tpu_selftest *test, uint32_t i)
{
	uint32_t id = test->cubes[i / TPU_CUBE_HOSTS] * TPU_CUBE_HOSTS + i % TPU_CUBE_HOSTS;

	return test->site.config->inventory.hosts[id].name;
}

struct listing {
	struct tpu_error access, tree, pod;
};

static bool list_hosts(const struct tpu_selftest *test, struct listing *found)
{
	struct tpu_discovery discovery = { .project = test->pod->project, .zone = test->pod->zone };
	struct tpu_draft draft = { .config = test->site.config };

	*found = (struct listing){ 0 };
	found->access.code =
		tpu_fabric_discover(test->site.fabric, test->pod->fabric, &discovery,
				    tpu_now_ms() + TPU_SELFTEST_READ_MS, &found->access);
	if (!found->access.code)
		tpu_draft_add(&draft, test->pod->fabric, &discovery, &found->tree);
	for (const struct tpu_drift *drift = draft.drift; drift < draft.drift + draft.n_drift;
	     drift++)
		for (uint32_t i = 0; !found->tree.code && i < test->n_cubes; i++)
			if (!strcmp(drift->cube, cube_name(test, i)) &&
			    strcmp(drift->kind, "ends") != 0)
				tpu_error_set(strcmp(drift->kind, "moved") ? &found->tree
									   : &found->pod,
					      TPU_IO, "%s: %s", drift->cube, drift->text);
	tpu_draft_clear(&draft);
	tpu_discovery_clear(&discovery);
	return found->access.code || !found->tree.code;
}

static void check_inventory(struct tpu_selftest *test)
{
	struct tpu_sheet *sheet = &test->sheet;
	struct listing found;

	if (!tpu_fabric_can_list(test->pod->fabric)) {
		tpu_sheet_add(sheet, "list", TPU_SKIPPED, "Fabric=exec lists no hosts");
		return;
	}
	for (int n_tries = 1; !list_hosts(test, &found) && n_tries < TPU_SELFTEST_TRIES;)
		n_tries++;
	tpu_sheet_judge(sheet, "list", "the fabric lists its hosts",
			found.access.code ? found.access.text : "",
			"check the endpoint, the project and the token");
	if (found.access.code)
		return;
	tpu_sheet_judge(sheet, "tree", "each cube is a binary tree, in the inventory's order",
			found.tree.text,
			"run tpuslice discover; if that fails, use another Fabric");
	if (!found.tree.code)
		tpu_sheet_judge(sheet, "pod", "the cubes are in the block of their pod",
				found.pod.text,
				"run tpuslice discover, or write the Pod lines by hand");
}

/* Whether the fabric answered. */
static bool read_health(const struct tpu_selftest *test, struct tpu_error *problem)
{
	struct tpu_survey survey = { 0 };
	bool answered =
		tpu_fabric_survey(test->site.fabric, test->cubes, test->n_cubes,
				  tpu_now_ms() + TPU_SELFTEST_READ_MS, &survey, problem) == TPU_OK;

	if (answered)
		*problem = (struct tpu_error){ 0 };
	for (uint32_t i = 0; !problem->code && i < test->n_cubes * TPU_CUBE_HOSTS; i++) {
		enum tpu_host_state state =
			survey.cubes[test->cubes[i / TPU_CUBE_HOSTS]].hosts[i % TPU_CUBE_HOSTS];

		if (state != TPU_HOST_HEALTHY && state != TPU_HOST_MAINTENANCE)
			tpu_error_set(problem, TPU_HARDWARE, "%s does not read as healthy",
				      host_name(test, i));
		else if (survey.cubes[test->cubes[i / TPU_CUBE_HOSTS]]
				 .unfit_from[i % TPU_CUBE_HOSTS])
			tpu_error_set(problem, TPU_HARDWARE, "%s is in an unhealthy partition",
				      host_name(test, i));
	}
	tpu_survey_clear(&survey);
	return answered;
}

/* The first host that is out of service for a reason that starts so. */
static struct tpu_error find_drained(const struct tpu_selftest *test, const char *reason)
{
	struct tpu_error problem = { 0 };
	struct tpu_nodes nodes;

	if (tpu_nodes_load(&nodes, &problem) != TPU_OK)
		return problem;
	for (uint32_t i = 0; !problem.code && i < test->n_cubes * TPU_CUBE_HOSTS; i++) {
		const struct tpu_node *node = tpu_nodes_find(&nodes, host_name(test, i));

		if (node ? !node->usable && tpu_starts_with(node->reason, reason) : !*reason)
			tpu_error_set(&problem, TPU_HARDWARE, "%s is out of service (%s)",
				      host_name(test, i), node ? node->reason : "unknown to Slurm");
	}
	tpu_nodes_clear(&nodes);
	return problem;
}

bool tpu_selftest_read(struct tpu_selftest *test)
{
	struct tpu_error problem = { .code = TPU_IO };
	bool answered = false;

	check_inventory(test);
	for (int i = 0; problem.code && problem.code != TPU_TIMEOUT && i < TPU_SELFTEST_TRIES; i++)
		answered = read_health(test, &problem);
	tpu_sheet_judge(&test->sheet, "health", "every host reads as healthy", problem.text,
			answered ? "if it is sound, leave the watcher stopped"
				 : "no job is tried until the fabric answers");
	return answered;
}

void tpu_selftest_check_hosts(struct tpu_selftest *test, bool any_job_ran)
{
	struct tpu_error problem = find_drained(test, TPU_HOST_CHECK_PREFIX);

	tpu_sheet_judge(&test->sheet, "hosts", "Slurm still has them all in service",
			find_drained(test, "").text,
			"if it is sound, leave the watcher stopped and resume it");
	if (!problem.code && !(any_job_ran && test->site.config->check_hosts))
		tpu_sheet_add(&test->sheet, "chips", TPU_SKIPPED,
			      "it needs CheckHosts=yes, and a job");
	else
		tpu_sheet_judge(&test->sheet, "chips",
				"the hosts that ran jobs found their chips, and freed them",
				problem.text, "if it is sound, set CheckHosts=no and BindTasks=no");
}
