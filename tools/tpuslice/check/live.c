/* What slurmctld and the watcher say, held against the configuration. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/timestamp.h"
#include "lib/client/node.h"
#include "lib/client/reserved_hosts.h"
#include "lib/model/record/heartbeat.h"
#include "lib/node/plugin.h"
#include "tools/tpuslice/check/check.h"

enum node_problem {
	NODE_UNKNOWN,
	NODE_NO_SPANK,
	NODE_SCRIPT_FAILED,
	NODE_SILENT,
	NODE_DRAINED,
	NODE_FINE,
};

static const struct {
	enum tpu_verdict verdict;
	const char *text;
} node_problems[NODE_FINE] = {
	[NODE_UNKNOWN] = { TPU_VERDICT_ERROR, "in tpuslice.conf but not in Slurm; add a NodeName "
					      "line, or write - in the cube's Nodes" },
	[NODE_NO_SPANK] = { TPU_VERDICT_ERROR,
			    "the SPANK plugin is missing; install tpuslice there, and add "
			    "'required " TPU_SPANK_PLUGIN "' to its plugstack.conf" },
	[NODE_SCRIPT_FAILED] = { TPU_VERDICT_ERROR,
				 "the prolog or epilog failed, or tpuslice is not installed "
				 "there; see sinfo -Ro '%N %E' and slurmd's log" },
	[NODE_SILENT] = { TPU_VERDICT_WARNING,
			  "slurmd does not answer; it does not start if a plugin is missing or "
			  "built for another Slurm, so run tpuslice check there" },
	[NODE_DRAINED] = { TPU_VERDICT_WARNING, "out of service; sinfo -Ro '%N %E' says why" },
};

static void check_in_force(struct tpu_check *check)
{
	char *path = tpu_format("%s/" TPU_CONFIG_NAME, check->controller.state_directory);
	struct tpu_config *in_force = NULL;
	struct tpu_error err;

	if (tpu_config_load(path, &in_force, &err) == TPU_NOT_FOUND)
		tpu_check_report(check, TPU_VERDICT_ERROR,
				 "slurmctld has never accepted a tpuslice.conf; see its log, then "
				 "run scontrol reconfigure");
	else if (!in_force)
		tpu_check_report(
			check, err.code == TPU_BAD_INPUT ? TPU_VERDICT_ERROR : TPU_VERDICT_SKIPPED,
			"the configuration in force: %s", err.text);
	else if (strcmp(in_force->flattened, check->config->flattened) != 0)
		tpu_check_report(
			check, TPU_VERDICT_WARNING,
			"%s differs from the configuration in force; run scontrol reconfigure",
			check->config_path);
	tpu_config_destroy(in_force);
	free(path);
}

void tpu_check_controller(struct tpu_check *check)
{
	struct tpu_name installed = tpu_check_version_name(check->slurm_version);
	const struct tpu_controller *controller = &check->controller;
	struct tpu_error err;

	if (check->libslurm_unsafe) {
		tpu_check_report(check, TPU_VERDICT_SKIPPED,
				 "Slurm's library fails until the plugins are mended");
		return;
	}
	if (tpu_controller_load(&check->controller, &err) != TPU_OK) {
		tpu_check_report(check, TPU_VERDICT_ERROR, "%s; start it, or see its log",
				 err.text);
		return;
	}
	if (!tpu_starts_with(controller->select_type, "select/tpuslice"))
		tpu_check_report(check, TPU_VERDICT_ERROR,
				 "it is running %s; restart it once slurm.conf has select/tpuslice",
				 controller->select_type);
	else if (check->on_controller && !check->is_candidate)
		check_in_force(check);
	if (check->on_controller && strcmp(controller->version, installed.text) != 0)
		tpu_check_report(check, TPU_VERDICT_WARNING,
				 "Slurm %s is running, but %s is installed; restart it",
				 controller->version, installed.text);
	tpu_check_pass(check, "Slurm %s is running select/tpuslice", controller->version);
}

static enum node_problem problem_of(const struct tpu_node *node)
{
	if (!node)
		return NODE_UNKNOWN;
	if (node->usable)
		return NODE_FINE;
	if (tpu_starts_with(node->reason, TPU_DRAIN_PREFIX) &&
	    strstr(node->reason, TPU_SPANK_PLUGIN))
		return NODE_NO_SPANK;
	if (tpu_starts_with(node->reason, "Prolog error") ||
	    tpu_starts_with(node->reason, "Epilog error"))
		return NODE_SCRIPT_FAILED;
	return node->not_responding ? NODE_SILENT : NODE_DRAINED;
}

/* A cube with some hosts in a reservation is part of no large slice, inside it or outside. */
static void check_reservation(const char *name, const uint16_t *hosts, void *context)
{
	struct tpu_check *check = context;
	const struct tpu_inventory *inventory = &check->config->inventory;
	struct tpu_text cubes = { 0 };

	for (uint32_t i = 0; i < inventory->n_cubes; i++) {
		const struct tpu_cube *cube = &inventory->cubes[i];

		if (hosts[i] && hosts[i] != cube->present && !inventory->pods[cube->pod].n_fixed)
			tpu_text_printf(&cubes, "%s%s", cubes.length ? "," : "", cube->name);
	}
	if (cubes.length)
		report_warning(
			check,
			"reservation %s splits cubes %.300s, so no slice of a cube or more can "
			"use them; give it whole cubes with Nodes=",
			name, cubes.data);
	tpu_text_clear(&cubes);
}

void tpu_check_nodes(struct tpu_check *check)
{
	const struct tpu_inventory *inventory = &check->config->inventory;
	struct tpu_check_hosts found[NODE_FINE] = { 0 };
	struct tpu_nodes nodes;
	struct tpu_error err;

	if (tpu_nodes_load(&nodes, &err) != TPU_OK) {
		tpu_check_report(check,
				 err.code == TPU_CONFLICT ? TPU_VERDICT_SKIPPED : TPU_VERDICT_ERROR,
				 "%s", err.text);
		return;
	}
	for (uint32_t id = 0; id < inventory->n_cubes * TPU_CUBE_HOSTS; id++) {
		const char *name = inventory->hosts[id].name;
		enum node_problem problem =
			name ? problem_of(tpu_nodes_find(&nodes, name)) : NODE_FINE;

		if (problem != NODE_FINE)
			tpu_check_add_host(check, &found[problem], name);
	}
	for (size_t i = 0; i < NODE_FINE; i++)
		tpu_check_report_hosts(check, node_problems[i].verdict, &found[i],
				       node_problems[i].text);
	if (tpu_reservations_for_each(inventory, check_reservation, check, &err) != TPU_OK)
		tpu_check_report(check, TPU_VERDICT_SKIPPED, "%s", err.text);
	tpu_check_pass(check, "all %u hosts are in Slurm and in service", inventory->n_named_hosts);
	tpu_nodes_clear(&nodes);
}

void tpu_check_watcher(struct tpu_check *check)
{
	static const char mend[] = "faults go unnoticed until you start tpuslice-watch.service";
	struct tpu_heartbeat beat;
	struct tpu_error err;
	time_t now = time(NULL);
	enum tpu_status status = tpu_heartbeat_load(check->controller.state_directory, &beat, &err);

	if (status != TPU_OK) {
		tpu_check_report(check, TPU_VERDICT_ERROR, "%s; %s",
				 status == TPU_NOT_FOUND ? "it has never run" : err.text, mend);
		return;
	}
	if (!tpu_heartbeat_is_fresh(&beat, now)) {
		tpu_check_report(check, TPU_VERDICT_ERROR,
				 "it has stopped or hangs, and was last alive at %s on %s; %s",
				 tpu_timestamp_format(beat.time).text, beat.host, mend);
		return;
	}
	for (size_t i = 0; i < TPU_TROUBLES; i++)
		if (beat.troubles[i].code != TPU_OK)
			tpu_check_report(check, TPU_VERDICT_WARNING, "%s: %s", tpu_trouble_names[i],
					 beat.troubles[i].text);
	tpu_check_pass(check, "running on %s as process %u", beat.host, beat.pid);
}
