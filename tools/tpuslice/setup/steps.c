/* The order in which no job is lost, which depends on the release of Slurm. */
#include <slurm/slurm_version.h>
#include <string.h>
#include <strings.h>

#include "tools/tpuslice/setup/setup.h"

#define BEFORE(major, minor) (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(major, minor, 0))
#define PATIENCE_S 300
#define CONTROLLER "the controller"
#define EVERYWHERE "every machine"
#define WATCHER "tpuslice-watch"

__asm__(".pushsection .rodata\n"
	"tpu_setup_script: .incbin \"tools/tpuslice/setup/apply.sh\"\n"
	".byte 0\n"
	".popsection");
extern const char tpu_setup_script[] __attribute__((visibility("hidden")));

/*
 * Where a launch carries the id of the select plugin, slurmd refuses any but its own. So nothing
 * may launch while slurmctld and a slurmd differ.
 */
enum order {
	BY_RECONFIGURE,
	WHILE_STOPPED, /* srun waits for slurmctld, for MessageTimeout */
	WHEN_IDLE,     /* a configless slurmd cannot restart while slurmctld is stopped */
};

static enum order choose_order(const struct tpu_slurm_conf *conf)
{
	bool has_stepmgr = tpu_slurm_list_has(tpu_slurm_conf_get(conf, "SlurmctldParameters", ""),
					      "enable_stepmgr");

	if (has_stepmgr ? !BEFORE(25, 5) : !BEFORE(23, 11))
		return BY_RECONFIGURE;
	return tpu_site_is_configless(conf) ? WHEN_IDLE : WHILE_STOPPED;
}

/* The command is the script with that argument, unless it is NULL, and then the rest. */
static void add_step(struct tpu_setup_plan *plan, const char *where, const char *argument,
		     const char *rest, const char *why)
{
	struct json_object *step = tpu_json_push_object(plan->steps);
	char *script = tpu_format("%s/apply.sh", plan->output);
	struct tpu_text command = { 0 };

	if (argument) {
		tpu_text_shell_word(&command, "sh ", script);
		tpu_text_printf(&command, "%s%s", *argument ? " " : "", argument);
	}
	tpu_text_printf(&command, "%s", rest);
	tpu_json_set_string(step, "where", where);
	tpu_json_set_string(step, "why", why);
	tpu_json_set_string(step, "command", command.data);
	tpu_text_clear(&command);
	free(script);
}

#define AND_WATCHER(plan, command)                                                                 \
	((plan)->removes ? (command) : command " && systemctl enable --now " WATCHER)

static void add_steps_while_stopped(struct tpu_setup_plan *plan)
{
	tpu_setup_note(plan,
		       "On this Slurm, slurmctld and every slurmd must switch together. Start "
		       "slurmctld again "
		       "within %d s of stopping it: running steps go on, and a job's next srun "
		       "waits that long. As after any restart of slurmctld, it may then pause for "
		       "two minutes.",
		       PATIENCE_S);
	add_step(plan, EVERYWHERE, "prepare", "", "let srun wait longer for slurmctld");
	add_step(plan, CONTROLLER, "stop", "", "stop slurmctld while no job starts");
	add_step(plan, EVERYWHERE, "", "", "change the files and restart slurmd");
	add_step(plan, CONTROLLER, "start", AND_WATCHER(plan, ""), "start slurmctld again");
}

static void add_steps_when_idle(struct tpu_setup_plan *plan)
{
	tpu_setup_note(plan, "On this Slurm, with configless nodes, no order is safe for running "
			     "jobs: a step that starts "
			     "during the switch fails. The queue is safe. So make a reservation "
			     "for maintenance on all nodes, "
			     "and take the steps within it. The script refuses while a job runs.");
	add_step(plan, CONTROLLER, "", "", "change the files");
	add_step(plan, CONTROLLER, NULL, AND_WATCHER(plan, "systemctl restart slurmctld"),
		 "switch");
	add_step(plan, "every node", NULL, "systemctl restart slurmd", "fetch the new files");
}

static void add_steps(struct tpu_setup_plan *plan, enum order order)
{
	bool is_configless = tpu_site_is_configless(&plan->conf);

	if (plan->removes)
		add_step(plan, CONTROLLER, "no-slices", " && systemctl disable --now " WATCHER,
			 "make sure that no TPU job is left");
	if (order == WHILE_STOPPED) {
		add_steps_while_stopped(plan);
	} else if (order == WHEN_IDLE) {
		add_steps_when_idle(plan);
	} else {
		add_step(plan, is_configless ? CONTROLLER : EVERYWHERE, "", "", "change the files");
		add_step(plan, CONTROLLER, "switch", AND_WATCHER(plan, ""),
			 "reconfigure while no job starts");
	}
	if (order == WHILE_STOPPED) {
		add_step(plan, EVERYWHERE, "finish", "",
			 "at your leisure, put MessageTimeout back");
		add_step(plan, CONTROLLER, "switch", "", "tell the daemons");
	}
	/* 22.05 keeps its plugins when it reconfigures. */
	if (plan->removes && BEFORE(25, 5))
		add_step(plan, CONTROLLER, BEFORE(23, 11) ? "restart" : "switch", "",
			 "before you remove the packages, have Slurm save a state that does not "
			 "name our plugin");
}

static void add_notes(struct tpu_setup_plan *plan, enum order order)
{
	size_t n_controllers = !!tpu_slurm_conf_last(&plan->conf, "BackupController") +
			       !!tpu_slurm_conf_last(&plan->conf, "ControlMachine");

	for (size_t i = 0; i < plan->conf.n_settings; i++)
		n_controllers += !strcasecmp(plan->conf.settings[i].key, "SlurmctldHost");
	if (n_controllers > 1)
		tpu_setup_note(plan, "Stop the backup slurmctld before the first step. Run the "
				     "script there too, and start it after the last.");
	if (!plan->removes)
		tpu_setup_note(plan, "Install the packages on every machine first: the controller, "
				     "all nodes, and login hosts.");
	if (!plan->removes && BEFORE(23, 11))
		tpu_setup_note(
			plan, "An srun or salloc that has been waiting in the queue since before "
			      "the packages were "
			      "installed fails when it is granted. Wait until those have started.");
	if (tpu_site_is_configless(&plan->conf))
		tpu_setup_note(plan, "Machines that have a slurm.conf of their own, though "
				     "slurmctld serves one, need the script too.");
	else if (order != WHEN_IDLE)
		tpu_setup_note(plan,
			       "Copy %s to the same place on every machine, unless they share it.",
			       plan->output);
}

static void write_script(struct tpu_setup_plan *plan, enum order order)
{
	char *scripts = tpu_format("%s/libexec/tpuslice", plan->prefix);
	char *program = tpu_format("%s/bin/tpuslice", plan->prefix);
	char *meanwhile = tpu_format("MessageTimeout=%d%s%s", PATIENCE_S,
				     plan->plugin_dirs ? "\nPluginDir=" : "",
				     plan->plugin_dirs ? plan->plugin_dirs : "");
	/* A slurmd must never have less of a GRES than slurmctld expects. */
	bool reloads = order == BY_RECONFIGURE && !plan->removes;
	struct tpu_text text = { 0 };

	tpu_text_printf(
		&text,
		"#!/bin/sh\n# Written by tpuslice setup. steps.txt says when and where to run it.");
	tpu_text_shell_word(&text, "\nslurm_conf=", plan->conf.path);
	tpu_text_shell_word(&text, "\ntpuslice=", program);
	tpu_text_shell_word(&text, "\nscripts=", plan->removes ? "" : scripts);
	tpu_text_shell_word(&text, "\nmeanwhile=", order == WHILE_STOPPED ? meanwhile : "");
	tpu_text_printf(&text, "\nneeds_idle=%s\nslurmd_action=%s\n\neach_file() {",
			order == WHEN_IDLE ? "yes" : "",
			order == WHILE_STOPPED ? "restart"
			: reloads              ? "reload"
					       : "");
	for (const struct tpu_setup_file *file = plan->files; file; file = file->next) {
		if (!file->name)
			continue;
		tpu_text_shell_word(&text, "\n\t\"$1\" ", file->name);
		tpu_text_shell_word(&text, " ", file->path);
		tpu_text_printf(&text, " %s", file->is_inert ? "inert" : "live");
	}
	tpu_text_printf(&text, "\n}\n\n%s", strchr(tpu_setup_script, '\n') + 1);
	tpu_setup_write(plan, "apply.sh", text.data, 0755);
	tpu_text_clear(&text);
	free(meanwhile);
	free(program);
	free(scripts);
}

static void write_service_settings(struct tpu_setup_plan *plan)
{
	char *text = tpu_format(
		"# For " WATCHER ".service.d\n[Service]\nUser=%s\nEnvironment=\"SLURM_CONF=%s\"\n",
		tpu_slurm_conf_get(&plan->conf, "SlurmUser", "root"), plan->conf.path);

	tpu_setup_write(plan, WATCHER ".conf", text, 0644);
	free(text);
}

void tpu_setup_write_steps(struct tpu_setup_plan *plan)
{
	enum order order = choose_order(&plan->conf);

	add_notes(plan, order);
	add_steps(plan, order);
	write_script(plan, order);
	if (!plan->removes)
		write_service_settings(plan);
}
