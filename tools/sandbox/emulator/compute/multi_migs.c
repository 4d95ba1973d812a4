/* The regional half of a super-slice: workload policies and multi-MIGs. */
#include <stdio.h>
#include <string.h>

#include "tools/sandbox/emulator/base/journal.h"
#include "tools/sandbox/emulator/compute/listing.h"
#include "tools/sandbox/emulator/compute/operations.h"
#include "tools/sandbox/emulator/model/superslice.h"

#define POLICIES "resourcePolicies"
#define MULTI_MIGS "multiMigs"

static bool check_new(struct operation *operation, struct lh_table *table)
{
	if (lookup(table, operation->target))
		return refuse(&operation->error, REFUSED_EXISTS,
			      "The resource '%s/%s' already exists",
			      operation->mutation->collection, operation->target);
	if (strlen(get_text(operation->request, "description")) >= DESCRIPTION_SIZE)
		return refuse(&operation->error, REFUSED_INVALID,
			      "Invalid value for field 'resource.description'. It is too long");
	return true;
}

static json_object *render_policy(const struct world *world, const void *item)
{
	const struct policy *policy = item;
	json_object *workload = OBJECT({ "type", text("HIGH_THROUGHPUT") },
				       { "acceleratorTopology", text(policy->topology) },
				       { "acceleratorTopologyMode",
					 policy->provision_only ? text("PROVISION_ONLY") : NULL });
	json_object *fields = OBJECT({ "region", scope_link(world, REGIONAL) },
				     { "description", text(policy->description) },
				     { "creationTimestamp", timestamp(policy->created) },
				     { "status", text("READY") }, { "workloadPolicy", workload });

	return resource(fields, "resourcePolicy", policy->name,
			link_to(world, REGIONAL, POLICIES "/%s", policy->name));
}

static json_object *get_policy(struct call *call)
{
	const struct policy *policy =
		find(call->world->policies, POLICIES, call->names[0], &call->refusal);

	return policy ? render_policy(call->world, policy) : NULL;
}

static json_object *list_policies(struct call *call)
{
	struct listing listing = { .kind = "compute#resourcePolicyList", .render = render_policy };

	FOR_EACH(struct policy, policy, call->world->policies)
		listing_add(&listing, policy->name, policy);
	return listing_page(&listing, call);
}

static bool check_policy_insert(struct operation *operation)
{
	json_object *workload = get(operation->request, "workloadPolicy");
	const char *topology = get_text(workload, "acceleratorTopology");
	bool flat;

	if (strcmp(get_text(workload, "type"), "HIGH_THROUGHPUT") != 0)
		return refuse(&operation->error, REFUSED_INVALID,
			      "An accelerator topology needs a workload policy of HIGH_THROUGHPUT");
	if (!superslice_count_cubes(topology, &flat)) {
		journal_violation("policy %s asked for the illegal topology '%s'",
				  operation->target, topology);
		return refuse(&operation->error, REFUSED_INVALID,
			      "Invalid value for field 'acceleratorTopology': '%.80s'", topology);
	}
	return check_new(operation, operation->world->policies);
}

static bool apply_policy_insert(struct operation *operation)
{
	json_object *workload = get(operation->request, "workloadPolicy");
	struct policy *policy = policy_add(operation->world, operation->target,
					   get_text(workload, "acceleratorTopology"));

	snprintf(policy->description, sizeof(policy->description), "%s",
		 get_text(operation->request, "description"));
	return true;
}

static json_object *insert_policy(struct call *call)
{
	static const struct mutation insert = { "insert", REGIONAL, POLICIES, check_policy_insert,
						apply_policy_insert };

	return operation_submit(call, &insert, get_text(call->body, "name"));
}

static bool check_policy_delete(struct operation *operation)
{
	const struct policy *policy =
		find(operation->world->policies, POLICIES, operation->target, &operation->error);

	if (policy && policy->n_users)
		return refuse(&operation->error, REFUSED_IN_USE,
			      "The resource policy '%s' is already being used", policy->name);
	return policy != NULL;
}

static bool apply_policy_delete(struct operation *operation)
{
	policy_remove(operation->world, lookup(operation->world->policies, operation->target));
	return true;
}

static json_object *delete_policy(struct call *call)
{
	static const struct mutation delete = { "delete", REGIONAL, POLICIES, check_policy_delete,
						apply_policy_delete };

	return operation_submit(call, &delete, call->names[0]);
}

static json_object *render_topology(const struct wiring *wiring)
{
	json_object *last_check = NULL;

	if (wiring->state == WIRING_FAILED)
		last_check =
			OBJECT({ "error", error_list(wiring->error_code, wiring->error_message) },
			       { "timestamp", timestamp(wiring->error_time) });
	return OBJECT({ "acceleratorTopology", text(wiring->topology) },
		      { "acceleratorTopologyState", text(wiring_state_name(wiring->state)) },
		      { "acceleratorTopologyStateLastCheck", last_check });
}

static json_object *render_multi_mig(const struct world *world, const void *item)
{
	const struct multi_mig *multi_mig = item;
	const char *name = multi_mig->wiring.owner;
	json_object *policy = link_to(world, REGIONAL, POLICIES "/%s", multi_mig->policy->name);
	json_object *status = OBJECT(
		{ "membersCount", nonzero(multi_mig->n_members) },
		{ "appliedAcceleratorTopologies", array_of(render_topology(&multi_mig->wiring)) });
	json_object *fields = OBJECT({ "region", scope_link(world, REGIONAL) },
				     { "description", text(multi_mig->description) },
				     { "creationTimestamp", timestamp(multi_mig->created) },
				     { "resourcePolicies", OBJECT({ "workloadPolicy", policy }) },
				     { "status", status });

	return resource(fields, "multiMig", name, link_to(world, REGIONAL, MULTI_MIGS "/%s", name));
}

static const struct multi_mig *named_multi_mig(struct call *call)
{
	return find(call->world->multi_migs, MULTI_MIGS, call->names[0], &call->refusal);
}

static json_object *get_multi_mig(struct call *call)
{
	const struct multi_mig *multi_mig = named_multi_mig(call);

	return multi_mig ? render_multi_mig(call->world, multi_mig) : NULL;
}

static json_object *list_multi_migs(struct call *call)
{
	struct listing listing = { .kind = "compute#multiMigList", .render = render_multi_mig };

	FOR_EACH(struct multi_mig, multi_mig, call->world->multi_migs)
		listing_add(&listing, multi_mig->wiring.owner, multi_mig);
	return listing_page(&listing, call);
}

static json_object *render_member(const struct world *world, const void *item)
{
	const struct cube *cube = item;
	json_object *group = link_to(world, ZONAL, "instanceGroupManagers/%s", cube->name);
	char name[OPAQUE_ID_SIZE];

	opaque_id(name, "member", cube->name);
	return resource(OBJECT({ "status", OBJECT({ "instanceGroupManager", group }) }),
			"multiMigMember", name,
			link_to(world, REGIONAL, MULTI_MIGS "/%s/multiMigMembers/%s",
				cube->multi_mig->wiring.owner, name));
}

static json_object *list_members(struct call *call)
{
	struct listing listing = { .kind = "compute#multiMigMemberList", .render = render_member };
	const struct multi_mig *multi_mig = named_multi_mig(call);

	if (!multi_mig)
		return NULL;
	for (int i = 0; i < multi_mig->n_members; i++)
		listing_add(&listing, multi_mig->members[i]->name, multi_mig->members[i]);
	return listing_page(&listing, call);
}

static struct policy *wanted_policy(struct operation *operation)
{
	const char *link = get_text(get(operation->request, "resourcePolicies"), "workloadPolicy");
	const char *name = linked_name(operation->world, link, POLICIES);

	if (name)
		return find(operation->world->policies, POLICIES, name, &operation->error);
	refuse(&operation->error, REFUSED_INVALID,
	       "Invalid value for field 'workloadPolicy': '%.200s'. The URL is malformed", link);
	return NULL;
}

static bool check_multi_mig_insert(struct operation *operation)
{
	return check_new(operation, operation->world->multi_migs) && wanted_policy(operation);
}

static bool apply_multi_mig_insert(struct operation *operation)
{
	struct multi_mig *multi_mig =
		multi_mig_add(operation->world, operation->target, wanted_policy(operation));

	snprintf(multi_mig->description, sizeof(multi_mig->description), "%s",
		 get_text(operation->request, "description"));
	return true;
}

static json_object *insert_multi_mig(struct call *call)
{
	static const struct mutation insert = { "insert", REGIONAL, MULTI_MIGS,
						check_multi_mig_insert, apply_multi_mig_insert };

	return operation_submit(call, &insert, get_text(call->body, "name"));
}

static bool check_multi_mig_delete(struct operation *operation)
{
	const struct multi_mig *multi_mig = find(operation->world->multi_migs, MULTI_MIGS,
						 operation->target, &operation->error);

	if (multi_mig && multi_mig->n_members)
		return refuse(&operation->error, REFUSED_IN_USE,
			      "The multi-MIG '%s' is already being used by '%s'", operation->target,
			      multi_mig->members[0]->name);
	return multi_mig != NULL;
}

static bool apply_multi_mig_delete(struct operation *operation)
{
	multi_mig_remove(lookup(operation->world->multi_migs, operation->target));
	return true;
}

static json_object *delete_multi_mig(struct call *call)
{
	static const struct mutation delete = { "delete", REGIONAL, MULTI_MIGS,
						check_multi_mig_delete, apply_multi_mig_delete };

	return operation_submit(call, &delete, call->names[0]);
}

const struct route multi_mig_routes[] = {
	{ "GET", POLICIES, list_policies },
	{ "POST", POLICIES, insert_policy },
	{ "GET", POLICIES "/*", get_policy },
	{ "DELETE", POLICIES "/*", delete_policy },
	{ "GET", MULTI_MIGS, list_multi_migs },
	{ "POST", MULTI_MIGS, insert_multi_mig },
	{ "GET", MULTI_MIGS "/*", get_multi_mig },
	{ "DELETE", MULTI_MIGS "/*", delete_multi_mig },
	{ "GET", MULTI_MIGS "/*/multiMigMembers", list_members },
	{ 0 },
};
