/* tpuslice drain, resume and report-fault: an admin takes hosts out of service and brings them
 * back. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/timestamp.h"
#include "lib/client/time.h"
#include "lib/model/inventory/hostlist.h"
#include "lib/policy/placement/board.h"
#include "lib/reconcile/extra.h"
#include "lib/reconcile/fault.h"
#include "tools/tpuslice/cli.h"
#include "tools/tpuslice/occupants.h"

#define REPORT_TIMEOUT_MS 120000
#define TARGETS "HOSTS|CUBES..."

struct order {
	const char *note; /* NULL for none */
	const char *behavior;
	bool to_fabric;
	bool moves;
	bool waits;
	const char *at; /* NULL for now */
	struct tpu_site site;
	uint16_t *hosts; /* a mask per cube */
	uint16_t *named; /* those not just meant by their cube */
};

typedef enum tpu_status order_action(struct order *order, struct tpu_error *err);

static enum tpu_status add_target(struct order *order, const char *name, struct tpu_error *err)
{
	const struct tpu_inventory *inventory = &order->site.config->inventory;
	const struct tpu_cube *cube = tpu_inventory_cube(inventory, name);
	uint32_t host = tpu_inventory_host(inventory, name);

	if (host != TPU_NO_HOST) {
		tpu_hosts_add(order->hosts, host);
		tpu_hosts_add(order->named, host);
		return TPU_OK;
	}
	for (uint32_t i = 0; i < inventory->n_fixed; i++) {
		const struct tpu_fixed_slice *fixed = &inventory->fixed[i];

		if (strcmp(fixed->name, name) != 0)
			continue;
		for (uint32_t j = 0; j < fixed->n_hosts; j++)
			tpu_hosts_add(order->hosts, fixed->first_host + j);
		return TPU_OK;
	}
	if (!cube)
		return tpu_fail(err, TPU_NOT_FOUND,
				"no TPU host or cube is named %.80s; `tpuslice map` shows them",
				name);
	order->hosts[cube - inventory->cubes] |= cube->present;
	return TPU_OK;
}

static enum tpu_status add_targets(struct order *order, const char *list, struct tpu_error *err)
{
	const struct tpu_inventory *inventory = &order->site.config->inventory;
	struct tpu_names names = { 0 };
	enum tpu_status status = tpu_hostlist_expand(
		list, inventory->n_named_hosts + inventory->n_cubes, &names, err);

	if (status == TPU_OK && !names.count)
		status = tpu_fail(err, TPU_BAD_INPUT, "name a host or a cube");
	for (size_t i = 0; status == TPU_OK && i < names.count; i++)
		status = add_target(order, names.items[i], err);
	tpu_names_clear(&names);
	return status;
}

static enum tpu_status check_behavior(const struct order *order, struct tpu_error *err)
{
	static const char *const words[] = { "chip", "performance", "corruption" };

	for (size_t i = 0; order->behavior && order->to_fabric && i < TPU_COUNT(words); i++)
		if (strcmp(order->behavior, words[i]) == 0)
			return TPU_OK;
	return order->behavior ? tpu_fail(err, TPU_BAD_INPUT,
					  "--behavior is chip, performance or corruption, and goes "
					  "with --to-fabric")
			       : TPU_OK;
}

/* Every name is checked before anything changes. */
static int run_order(int argc, char **argv, const struct tpu_cli_usage *usage, struct order *order,
		     order_action *action)
{
	struct tpu_cli_arguments arguments;
	enum tpu_status status;
	struct tpu_error err;

	if (!tpu_cli_parse(argc, argv, usage, &arguments))
		return arguments.exit_status;
	if (check_behavior(order, &err) != TPU_OK) {
		tpu_cli_fail(&err);
		return TPU_EXIT_USAGE;
	}
	status = tpu_site_open(&order->site, argv[0], &err);
	if (status == TPU_OK) {
		size_t n_cubes = order->site.config->inventory.n_cubes + 1;

		order->site.echo = stdout;
		order->hosts = tpu_alloc(n_cubes, sizeof(*order->hosts));
		order->named = tpu_alloc(n_cubes, sizeof(*order->named));
	}
	for (int i = 0; status == TPU_OK && i < arguments.n_operands; i++)
		status = add_targets(order, arguments.operands[i], &err);
	if (status == TPU_OK)
		status = action(order, &err);
	free(order->hosts);
	free(order->named);
	tpu_site_close(&order->site);
	return status == TPU_OK ? TPU_EXIT_OK : tpu_cli_fail(&err);
}

/* The caller frees the host list. */
static char *list_hosts(const struct order *order)
{
	const struct tpu_inventory *inventory = &order->site.config->inventory;
	const char **names = tpu_alloc(inventory->n_named_hosts, sizeof(*names));
	size_t count = 0;
	char *list;

	for (uint32_t id = 0; id < inventory->n_cubes * TPU_CUBE_HOSTS; id++)
		if (tpu_hosts_contain(order->hosts, id))
			names[count++] = inventory->hosts[id].name;
	list = tpu_hostlist_compress(names, count);
	free(names);
	return list;
}

/* Narrows hosts to those for which applies holds, and says why the other drained ones are left. */
static enum tpu_status narrow(struct order *order,
			      bool (*applies)(const struct tpu_node *, bool named), bool *any,
			      struct tpu_error *err)
{
	const struct tpu_inventory *inventory = &order->site.config->inventory;
	struct tpu_nodes nodes;
	enum tpu_status status = tpu_nodes_load(&nodes, err);

	*any = false;
	for (uint32_t id = 0; status == TPU_OK && id < inventory->n_cubes * TPU_CUBE_HOSTS; id++) {
		const struct tpu_node *node;

		if (!tpu_hosts_contain(order->hosts, id))
			continue;
		node = tpu_nodes_find(&nodes, inventory->hosts[id].name);
		if (!node && tpu_hosts_contain(order->named, id))
			status = tpu_fail(err, TPU_NOT_FOUND,
					  "Slurm does not know %s; run `tpuslice check`",
					  inventory->hosts[id].name);
		if (node && applies(node, tpu_hosts_contain(order->named, id))) {
			*any = true;
			continue;
		}
		order->hosts[id / TPU_CUBE_HOSTS] &= ~(1U << id % TPU_CUBE_HOSTS);
		if (node && tpu_outage_of_node(node) != TPU_OUTAGE_NONE) {
			tpu_make_printable(node->reason);
			printf("left %s as it is: %s\n", node->name, node->reason);
		}
	}
	tpu_nodes_clear(&nodes);
	return status;
}

static bool can_drain(const struct tpu_node *node, bool named)
{
	return named || !tpu_outage_outlasts_drain(node);
}

static bool can_resume(const struct tpu_node *node, bool named)
{
	enum tpu_outage outage = tpu_outage_of_node(node);

	return outage != TPU_OUTAGE_NONE && (named || outage != TPU_OUTAGE_OTHER);
}

static enum tpu_status drain_for(struct order *order, enum tpu_outage outage, struct tpu_error *err)
{
	struct tpu_reason reason = tpu_outage_reason(outage, order->note);
	bool any;
	enum tpu_status status = narrow(order, can_drain, &any, err);
	char *hosts;

	if (status != TPU_OK || !any)
		return status;
	hosts = list_hosts(order);
	status = tpu_nodes_drain(hosts, reason.text, err);
	if (status == TPU_OK)
		tpu_site_record(&order->site,
				(struct tpu_event){ .kind = TPU_EVENT_DRAIN, .hosts = hosts },
				"drained %s: %s", hosts, reason.text);
	free(hosts);
	return status;
}

static void set_planned_drain(struct tpu_node_record *record, const void *drain)
{
	record->drain = *(const struct tpu_planned_drain *)drain;
}

static enum tpu_status plan_drain(struct order *order, time_t when, struct tpu_error *err)
{
	struct tpu_planned_drain drain = { when, .moves = order->moves };
	char *hosts = list_hosts(order);
	enum tpu_status status;

	tpu_copy(drain.note, sizeof(drain.note), order->note ? order->note : "");
	tpu_make_printable(drain.note);
	status = tpu_extra_edit(&order->site, order->hosts, set_planned_drain, &drain, err);
	if (status == TPU_OK)
		tpu_site_record(&order->site,
				(struct tpu_event){ .kind = TPU_EVENT_NOTE, .hosts = hosts },
				"will drain %s at %s", hosts, tpu_timestamp_format(when).text);
	free(hosts);
	return status;
}

static enum tpu_status drain(struct order *order, struct tpu_error *err)
{
	size_t size = (order->site.config->inventory.n_cubes + 1) * sizeof(*order->hosts);
	uint16_t *all = memcpy(tpu_alloc(1, size), order->hosts, size);
	time_t when = 0;
	enum tpu_status status = order->at ? tpu_time_parse(order->at, false, &when, err) : TPU_OK;

	if (status == TPU_OK)
		status = when > time(NULL)
				 ? plan_drain(order, when, err)
				 : drain_for(order,
					     order->moves ? TPU_OUTAGE_EMPTIED : TPU_OUTAGE_ADMIN,
					     err);
	if (status == TPU_OK)
		status = tpu_occupants_list(&order->site, all, order->moves, err);
	if (status == TPU_OK && order->waits)
		status = tpu_occupants_await(&order->site, all, when, err);
	free(all);
	return status;
}

/* Sets *any if there was one. */
static enum tpu_status call_off_planned_drains(const struct order *order, bool *any,
					       struct tpu_error *err)
{
	struct tpu_nodes nodes;
	enum tpu_status status = tpu_nodes_load(&nodes, err);

	*any = false;
	for (size_t i = 0; status == TPU_OK && i < nodes.count; i++) {
		uint32_t host =
			tpu_inventory_host(&order->site.config->inventory, nodes.items[i].name);

		*any |= host != TPU_NO_HOST && tpu_hosts_contain(order->hosts, host) &&
			nodes.items[i].record.drain.time;
	}
	tpu_nodes_clear(&nodes);
	if (*any)
		status = tpu_extra_edit(&order->site, order->hosts, set_planned_drain,
					&(struct tpu_planned_drain){ 0 }, err);
	if (*any && status == TPU_OK)
		tpu_site_log(&order->site, 0, "called off the planned drain");
	return status;
}

static enum tpu_status resume(struct order *order, struct tpu_error *err)
{
	bool was_planned, any = false;
	enum tpu_status status = call_off_planned_drains(order, &was_planned, err);
	char *hosts;

	if (status == TPU_OK)
		status = narrow(order, can_resume, &any, err);
	if (status == TPU_OK && !any && !was_planned)
		printf("nothing to resume\n");
	if (status != TPU_OK || !any)
		return status;
	hosts = list_hosts(order);
	status = tpu_nodes_resume(hosts, err);
	if (status == TPU_OK)
		tpu_site_record(&order->site,
				(struct tpu_event){ .kind = TPU_EVENT_RESUME, .hosts = hosts },
				"resumed %s", hosts);
	free(hosts);
	return status;
}

static enum tpu_status restart_job(const struct order *order, const struct tpu_jobs *jobs,
				   const struct tpu_job *job, struct tpu_error *err)
{
	struct tpu_job_fault fault = {
		.job_id = job->id,
		.restart_count = job->record.grant.restart_count,
		.outage = TPU_OUTAGE_REPORTED,
	};
	struct tpu_job_fault *faults;
	struct tpu_granted granted;
	enum tpu_status status;
	size_t n_faults = 0;

	tpu_copy(fault.message, sizeof(fault.message), order->note ? order->note : "");
	tpu_make_printable(fault.message);
	tpu_granted_resolve(&order->site.config->inventory, &job->record.grant, &granted, NULL);
	faults = tpu_alloc(granted.n_hosts, sizeof(*faults));
	for (size_t i = 0; i < granted.n_hosts; i++) {
		fault.host = granted.hosts[i];
		if (tpu_hosts_contain(order->hosts, fault.host))
			faults[n_faults++] = fault;
	}
	status = tpu_faults_report(&order->site, jobs, faults, n_faults, err);
	free(faults);
	tpu_granted_clear(&granted);
	return status;
}

static enum tpu_status restart_jobs(const struct order *order, struct tpu_error *err)
{
	struct tpu_jobs jobs;
	enum tpu_status status = tpu_jobs_load(&jobs, err);

	for (size_t i = 0; status == TPU_OK && i < jobs.count; i++)
		if (jobs.items[i].has_record && tpu_job_holds_hosts(&jobs.items[i]))
			status = restart_job(order, &jobs, &jobs.items[i], err);
	tpu_jobs_clear(&jobs);
	return status;
}

static enum tpu_status tell_fabric(const struct order *order, struct tpu_error *err)
{
	const struct tpu_inventory *inventory = &order->site.config->inventory;
	struct tpu_fault_report report = { .behavior = order->behavior,
					   .description = order->note ? order->note
								      : "reported by an admin" };

	for (; report.host < inventory->n_cubes * TPU_CUBE_HOSTS; report.host++) {
		const char *name = inventory->hosts[report.host].name;

		if (!tpu_hosts_contain(order->hosts, report.host))
			continue;
		if (tpu_fabric_report_fault(order->site.fabric, &report,
					    tpu_now_ms() + REPORT_TIMEOUT_MS, err) != TPU_OK)
			return tpu_error_prefix(err, "%s is drained, but the fabric was not told",
						name);
		tpu_site_record(&order->site,
				(struct tpu_event){ .kind = TPU_EVENT_NOTE, .hosts = name },
				"reported %s to the fabric%s%s", name,
				*report.operation ? ": " : "", report.operation);
	}
	printf("A reported VM stops within minutes, and a repair takes 3 to 14 days. Then use "
	       "`tpuslice resume`.\n");
	return TPU_OK;
}

/* The drain comes first, so that no job restarts on the hosts. Slurm refuses it to all but admins.
 */
static enum tpu_status report_fault(struct order *order, struct tpu_error *err)
{
	size_t size = (order->site.config->inventory.n_cubes + 1) * sizeof(*order->hosts);
	uint16_t *faulty = tpu_alloc(1, size);
	enum tpu_status status;

	/* A host that keeps the reason of its own drain is faulty all the same. */
	memcpy(faulty, order->hosts, size);
	status = drain_for(order, TPU_OUTAGE_REPORTED, err);
	free(order->hosts);
	order->hosts = faulty;
	if (status == TPU_OK)
		status = restart_jobs(order, err);
	return status == TPU_OK && order->to_fabric ? tell_fabric(order, err) : status;
}

int tpu_command_drain(int argc, char **argv)
{
	struct order order = { 0 };
	const struct tpu_cli_option options[] = {
		{ .name = "reason",
		  .value = "TEXT",
		  .help = "shown by sinfo -R",
		  .text = &order.note },
		{ .name = "move",
		  .help = "warn the running jobs, and restart them elsewhere",
		  .flag = &order.moves },
		{ .name = "at",
		  .value = "TIME",
		  .help = "from then on; until then, start only jobs that end in time",
		  .text = &order.at },
		{ .name = "wait",
		  .help = "return when no job is left on the hosts",
		  .flag = &order.waits },
	};
	const struct tpu_cli_usage usage = {
		.operands = TARGETS,
		.min_operands = 1,
		.max_operands = argc,
		.description = "Keeps new jobs off hosts or whole cubes until `tpuslice resume`.\n"
			       "Running jobs go on, unless you give --move.",
		.examples = "tpuslice drain c3 --reason 'new cables'\n"
			    "tpuslice drain 'tpu[0004-0007]'\n"
			    "tpuslice drain c3 --move --at 03:00 --wait\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};

	return run_order(argc, argv, &usage, &order, drain);
}

int tpu_command_resume(int argc, char **argv)
{
	struct order order = { 0 };
	const struct tpu_cli_usage usage = {
		.operands = TARGETS,
		.min_operands = 1,
		.max_operands = argc,
		.description =
			"Brings hosts or whole cubes back, and ends their probation. In a cube, a\n"
			"host that was drained by other means stays so. The watcher drains again\n"
			"what is still broken.",
		.examples = "tpuslice resume c3\ntpuslice resume tpu0004\n",
	};

	return run_order(argc, argv, &usage, &order, resume);
}

int tpu_command_report_fault(int argc, char **argv)
{
	struct order order = { 0 };
	const struct tpu_cli_option options[] = {
		{ .name = "reason", .value = "TEXT", .help = "what is wrong", .text = &order.note },
		{ .name = "to-fabric",
		  .help = "ask the fabric for a repair, which takes the VMs away for days",
		  .flag = &order.to_fabric },
		{ .name = "behavior",
		  .value = "WORD",
		  .help = "for --to-fabric: chip, performance or corruption",
		  .text = &order.behavior },
	};
	const struct tpu_cli_usage usage = {
		.operands = TARGETS,
		.min_operands = 1,
		.max_operands = argc,
		.description =
			"Treats hosts or whole cubes as broken, though the fabric sees no fault.\n"
			"They are drained until `tpuslice resume`, and their jobs recover\n"
			"elsewhere.",
		.examples = "tpuslice report-fault tpu0004 --reason 'wrong sums' --to-fabric\n",
		.options = options,
		.n_options = TPU_COUNT(options),
	};

	return run_order(argc, argv, &usage, &order, report_fault);
}
