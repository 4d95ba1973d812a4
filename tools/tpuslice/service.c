/* tpuslice drain, resume and report-fault: an admin takes hosts out of service and brings them
 * back. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
	bool json;
	struct json_object *answer; /* NULL without --json */
	char by[80];
	struct tpu_nodes nodes; /* as they were before */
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

/* Through sudo, the person and not root. */
static const char *name_caller(struct order *order)
{
	const char *person = getuid() == 0 ? getenv("SUDO_USER") : NULL;

	tpu_copy(order->by, sizeof(order->by),
		 person && *person ? person : tpu_user_name(getuid()));
	return order->by;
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

		order->site.echo = order->json ? NULL : stdout;
		order->site.by = name_caller(order);
		order->answer = order->json ? json_object_new_object() : NULL;
		order->hosts = tpu_alloc(n_cubes, sizeof(*order->hosts));
		order->named = tpu_alloc(n_cubes, sizeof(*order->named));
	}
	for (int i = 0; status == TPU_OK && i < arguments.n_operands; i++)
		status = add_targets(order, arguments.operands[i], &err);
	if (status == TPU_OK)
		status = tpu_nodes_load(&order->nodes, &err);
	if (status == TPU_OK)
		status = action(order, &err);
	if (status == TPU_OK && order->answer)
		tpu_cli_print_json(json_object_get(order->answer));
	json_object_put(order->answer);
	tpu_nodes_clear(&order->nodes);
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

static void answer(const struct order *order, const char *key, const char *text)
{
	if (order->answer)
		tpu_json_set_string(order->answer, key, text);
}

/* NULL for one that the order does not mean, or that Slurm does not know. */
static const struct tpu_node *node_of(const struct order *order, uint32_t id)
{
	return tpu_hosts_contain(order->hosts, id)
		       ? tpu_nodes_find(&order->nodes, order->site.config->inventory.hosts[id].name)
		       : NULL;
}

static void tell_left(struct json_object *left, const struct tpu_node *node, const char *why)
{
	struct json_object *object = left ? tpu_json_push_object(left) : NULL;
	char *reason = tpu_strdup(why);

	tpu_make_printable(reason);
	if (object) {
		tpu_json_set_string(object, "host", node->name);
		tpu_json_set_string(object, "reason", reason);
	} else {
		printf("left %s as it is: %s\n", node->name, reason);
	}
	free(reason);
}

/* Narrows hosts to those for which applies holds, and says why the other drained ones are left. */
static enum tpu_status narrow(struct order *order,
			      bool (*applies)(const struct order *, uint32_t id), bool *any,
			      struct tpu_error *err)
{
	const struct tpu_inventory *inventory = &order->site.config->inventory;
	struct json_object *left = order->answer ? tpu_json_add_array(order->answer, "left") : NULL;

	*any = false;
	for (uint32_t cube = 0; cube < inventory->n_cubes; cube++) {
		uint16_t chosen = 0;

		tpu_for_each_place(place, order->hosts[cube]) {
			uint32_t id = cube * TPU_CUBE_HOSTS + place;
			const struct tpu_node *node = node_of(order, id);

			if (!node && tpu_hosts_contain(order->named, id))
				return tpu_fail(err, TPU_NOT_FOUND,
						"Slurm does not know %s; run `tpuslice check`",
						inventory->hosts[id].name);
			if (node && applies(order, id))
				chosen |= tpu_run_mask(id, 1);
			else if (node && tpu_outage_of_node(node) != TPU_OUTAGE_NONE)
				tell_left(left, node, node->reason);
		}
		order->hosts[cube] = chosen;
		*any |= chosen;
	}
	return TPU_OK;
}

/* Whether an admin's one order for its cube took the host out, as most of the others show. */
static bool went_out_with_cube(const struct order *order, uint32_t id)
{
	const struct tpu_node *node = node_of(order, id);
	enum tpu_outage outage = tpu_outage_of_node(node);
	uint32_t first = id - id % TPU_CUBE_HOSTS;
	uint32_t n_hosts = 0, n_alike = 0, n_otherwise = 0;

	if (outage != TPU_OUTAGE_ADMIN && outage != TPU_OUTAGE_EMPTIED &&
	    outage != TPU_OUTAGE_REPORTED)
		return false;
	for (uint32_t other_id = first; other_id < first + TPU_CUBE_HOSTS; other_id++) {
		const struct tpu_node *other = node_of(order, other_id);
		enum tpu_outage others = other ? tpu_outage_of_node(other) : TPU_OUTAGE_NONE;

		n_hosts += other != NULL;
		if (others && tpu_outage_is_same_order(node, other))
			n_alike++;
		else
			n_otherwise += others == TPU_OUTAGE_ADMIN || others == TPU_OUTAGE_EMPTIED;
	}
	if (outage == TPU_OUTAGE_REPORTED)
		return 2 * n_alike > n_hosts && !n_otherwise;
	return n_alike > n_otherwise && (n_alike > 1 || n_hosts == 1);
}

/* A host that an admin has drained by itself keeps that reason, unless its job is to be moved. */
static bool can_drain(const struct order *order, uint32_t id)
{
	const struct tpu_node *node = node_of(order, id);
	bool is_own_drain = tpu_outage_of_node(node) == TPU_OUTAGE_ADMIN &&
			    !went_out_with_cube(order, id) && !(order->moves && node->allocated);

	return tpu_hosts_contain(order->named, id) ||
	       !(is_own_drain || tpu_outage_outlasts_drain(node));
}

static bool can_resume(const struct order *order, uint32_t id)
{
	return tpu_hosts_contain(order->named, id)
		       ? tpu_outage_of_node(node_of(order, id)) != TPU_OUTAGE_NONE
		       : went_out_with_cube(order, id);
}

/* The watcher would lift its own drain in the middle of an admin's, so that one is only noted. */
static enum tpu_status note_faults(const struct order *order, struct tpu_reason reason,
				   struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;

	for (uint32_t id = 0;
	     status == TPU_OK && id < order->site.config->inventory.n_cubes * TPU_CUBE_HOSTS;
	     id++) {
		const struct tpu_node *node = node_of(order, id);

		if (node && tpu_outage_beneath(node))
			status = tpu_nodes_drain(node->name,
						 tpu_outage_reason_over(node, reason).text, err);
	}
	return status;
}

/* Hands such hosts back to the watcher, and leaves them out of the order. */
static enum tpu_status restore_faults(struct order *order, struct tpu_error *err)
{
	enum tpu_status status = TPU_OK;

	for (uint32_t id = 0;
	     status == TPU_OK && id < order->site.config->inventory.n_cubes * TPU_CUBE_HOSTS;
	     id++) {
		const struct tpu_node *node = node_of(order, id);
		struct tpu_reason reason;

		if (!node || tpu_hosts_contain(order->named, id) || !tpu_outage_beneath(node))
			continue;
		reason = tpu_outage_reason(tpu_outage_beneath(node), NULL);
		status = tpu_nodes_drain(node->name, reason.text, err);
		if (status == TPU_OK)
			tell_left(tpu_json_member(order->answer, "left", json_type_array), node,
				  reason.text);
		order->hosts[id / TPU_CUBE_HOSTS] &= ~tpu_run_mask(id, 1);
	}
	return status;
}

static enum tpu_status drain_for(struct order *order, enum tpu_outage outage, struct tpu_error *err)
{
	struct tpu_reason reason = tpu_outage_reason(outage, order->note);
	bool any;
	enum tpu_status status = narrow(order, can_drain, &any, err);
	char *hosts;

	answer(order, "drained", "");
	if (status != TPU_OK || !any)
		return status;
	hosts = list_hosts(order);
	status = tpu_nodes_drain(hosts, reason.text, err);
	if (status == TPU_OK)
		tpu_site_record(&order->site,
				(struct tpu_event){ .kind = TPU_EVENT_DRAIN, .hosts = hosts },
				"drained %s: %s", hosts, reason.text);
	if (status == TPU_OK && outage != TPU_OUTAGE_REPORTED)
		status = note_faults(order, reason, err);
	answer(order, "drained", hosts);
	answer(order, "reason", reason.text);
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
	answer(order, "planned", hosts);
	if (order->answer)
		tpu_json_set_int(order->answer, "at", when);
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
		status = tpu_occupants_list(
			&order->site, all, order->moves,
			order->answer ? tpu_json_add_array(order->answer, "jobs") : NULL, err);
	if (status == TPU_OK && order->waits)
		status = tpu_occupants_await(&order->site, all, when, err);
	if (status == TPU_OK && order->waits && !order->answer)
		printf("no job is left\n");
	free(all);
	return status;
}

/* Sets *any if there was one. */
static enum tpu_status call_off_planned_drains(const struct order *order, bool *any,
					       struct tpu_error *err)
{
	enum tpu_status status;
	char *hosts;

	*any = false;
	for (uint32_t id = 0; id < order->site.config->inventory.n_cubes * TPU_CUBE_HOSTS; id++)
		*any |= node_of(order, id) && node_of(order, id)->record.drain.time;
	if (!*any)
		return TPU_OK;
	hosts = list_hosts(order);
	status = tpu_extra_edit(&order->site, order->hosts, set_planned_drain,
				&(struct tpu_planned_drain){ 0 }, err);
	if (status == TPU_OK)
		tpu_site_record(&order->site, (struct tpu_event){ .hosts = hosts },
				"called off the planned drain");
	answer(order, "called_off", hosts);
	free(hosts);
	return status;
}

static enum tpu_status resume(struct order *order, struct tpu_error *err)
{
	bool was_planned, any = false;
	enum tpu_status status = call_off_planned_drains(order, &was_planned, err);
	char *hosts;

	if (status == TPU_OK)
		status = narrow(order, can_resume, &any, err);
	if (status == TPU_OK)
		status = restore_faults(order, err);
	if (status != TPU_OK)
		return status;
	hosts = list_hosts(order);
	if (*hosts)
		status = tpu_nodes_resume(hosts, err);
	else if (!was_planned && !order->answer)
		printf("nothing to resume\n");
	if (*hosts && status == TPU_OK)
		tpu_site_record(&order->site,
				(struct tpu_event){ .kind = TPU_EVENT_RESUME, .hosts = hosts },
				"resumed %s", hosts);
	answer(order, "resumed", hosts);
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

static enum tpu_status restart_jobs(struct order *order, struct tpu_error *err)
{
	struct tpu_jobs jobs;
	enum tpu_status status = tpu_jobs_load(&jobs, err);

	order->site.jobs = &jobs;
	for (size_t i = 0; status == TPU_OK && i < jobs.count; i++)
		if (jobs.items[i].has_record && tpu_job_holds_hosts(&jobs.items[i]))
			status = restart_job(order, &jobs, &jobs.items[i], err);
	order->site.jobs = NULL;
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
		TPU_JSON_OPTION(&order.json),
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
	const struct tpu_cli_option options[] = { TPU_JSON_OPTION(&order.json) };
	const struct tpu_cli_usage usage = {
		.operands = TARGETS,
		.min_operands = 1,
		.max_operands = argc,
		.description =
			"Brings hosts back, and ends their probation. Of a cube, it brings back\n"
			"only the hosts that were drained along with it: name any other. The\n"
			"watcher drains again what is still broken.",
		.examples = "tpuslice resume c3\ntpuslice resume tpu0004\n",
		.options = options,
		.n_options = TPU_COUNT(options),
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
