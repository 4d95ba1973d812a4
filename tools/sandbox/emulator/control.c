#include "tools/sandbox/emulator/control.h"

#include "tools/sandbox/emulator/base/journal.h"
#include "tools/sandbox/emulator/compute/group_changes.h"
#include "tools/sandbox/emulator/http/faults.h"
#include "tools/sandbox/emulator/model/health.h"
#include "tools/sandbox/emulator/model/superslice.h"

enum {
	MAX_SETTING = 1000000000
};

static json_object *acknowledge(bool accepted)
{
	return accepted ? json_object_new_object() : NULL;
}

/* A change of hardware is answered once it shows in every API, GKE's included. */
static json_object *publish(bool accepted)
{
	journal_await_follower();
	return acknowledge(accepted);
}

/* Returns the new entry's empty list of hosts. */
static json_object *add_slice(json_object *slices, const char *owner, const char *topology,
			      enum wiring_state state, bool is_broken)
{
	json_object *hosts = json_object_new_array();

	json_object_array_add(slices,
			      OBJECT({ "owner", json_object_new_string(owner) },
				     { "topology", text(topology) },
				     { "state", text(wiring_state_name(state)) },
				     { "broken", is_broken ? json_object_new_boolean(true) : NULL },
				     { "hosts", hosts }));
	return hosts;
}

static void add_hosts(json_object *hosts, const struct partition *partition)
{
	for (int i = 0; i < partition->n_hosts; i++)
		json_object_array_add(hosts, text(partition->hosts[i].name));
}

static void add_subslice(json_object *slices, const struct partition *partition)
{
	const struct wiring *wiring = &partition->wiring;
	bool formed = wiring_holds_chips(wiring);
	const char *owner = formed ? wiring->owner : partition_claimant(partition);

	if (owner)
		add_hosts(add_slice(slices, owner, wiring->topology,
				    formed ? wiring->state : WIRING_ACTIVATING,
				    partition_is_broken(partition)),
			  partition);
}

static void add_superslice(json_object *slices, const struct multi_mig *multi_mig)
{
	const struct wiring *wiring = &multi_mig->wiring;
	bool is_broken = false;
	json_object *hosts;

	for (int i = 0; i < multi_mig->n_members; i++)
		is_broken |= partition_is_broken(multi_mig->members[i]->partitions);
	hosts = add_slice(slices, wiring->owner, wiring->topology, wiring->state, is_broken);
	/* In the world's order, not the order in which parallel attaches happened to arrive. */
	FOR_EACH(struct cube, cube, multi_mig->world->cubes)
		if (cube->multi_mig == multi_mig)
			add_hosts(hosts, cube->partitions);
}

static json_object *list_slices(struct call *call)
{
	json_object *slices = json_object_new_array();

	FOR_EACH(struct partition, partition, call->world->partitions)
		add_subslice(slices, partition);
	FOR_EACH(struct multi_mig, multi_mig, call->world->multi_migs)
		add_superslice(slices, multi_mig);
	FOR_EACH(struct policy, policy, call->world->policies)
		if (policy->n_users == 0)
			add_slice(slices, policy->name, policy->topology, WIRING_INCOMPLETE, false);
	return slices;
}

/* Leaves the value alone if the body lacks the key. */
static bool read_amount(struct call *call, const char *key, double *value)
{
	json_object *given = get(call->body, key);
	double amount = get_number(call->body, key, *value);

	if (json_object_is_type(given, json_type_string) || !(amount >= 0 && amount <= MAX_SETTING))
		return refuse(&call->refusal, REFUSED_INVALID, "'%s' must be a number from 0 to %d",
			      key, MAX_SETTING);
	*value = amount;
	return true;
}

static json_object *change_host(struct call *call)
{
	struct host *host = find(call->world->hosts, "hosts", call->names[0], &call->refusal);
	const char *state = get_text(call->body, "state");
	const struct condition *condition = condition_named(state);
	double notice_seconds;

	if (!host)
		return NULL;
	if (get(call->body, "instance"))
		return publish(host_replace_instance(host, get_text(call->body, "instance"),
						     &call->refusal));
	if (!condition)
		return acknowledge(
			refuse(&call->refusal, REFUSED_INVALID, "Unknown host state '%s'", state));
	notice_seconds = condition->notice_seconds;
	if (!read_amount(call, "seconds", &notice_seconds))
		return NULL;
	host_set_condition(host, condition, notice_seconds);
	return publish(true);
}

static json_object *change_cube(struct call *call)
{
	struct cube *cube = find(call->world->cubes, "cubes", call->names[0], &call->refusal);
	json_object *degraded = get(call->body, "degraded");

	if (!cube)
		return NULL;
	if (get(call->body, "stray") || get(call->body, "tangled")) {
		cube->stray = json_object_get_boolean(get(call->body, "stray"));
		cube->tangled = json_object_get_boolean(get(call->body, "tangled"));
		return publish(true);
	}
	if (!json_object_is_type(degraded, json_type_boolean))
		return acknowledge(refuse(&call->refusal, REFUSED_INVALID,
					  "'degraded' must be true or false"));
	cube_set_degraded(cube, json_object_get_boolean(degraded));
	return publish(true);
}

static json_object *change_settings(struct call *call)
{
	struct world changed = *call->world;
	double notice_seconds = 0;
	const struct {
		const char *name;
		double *value;
	} settings[] = {
		{ "form_seconds", &changed.form_seconds },
		{ "deform_seconds", &changed.deform_seconds },
		{ "lag_seconds", &changed.lag_seconds },
		{ "report_seconds", &changed.report_seconds },
		{ "notice_seconds", &notice_seconds },
		{ "read_quota", &changed.read_quota },
		{ "quota_seconds", &changed.quota_seconds },
		{ "odd_share", &changed.odd_share },
		{ "seed", &changed.seed },
		{ "latency_ms", &changed.latency_ms },
		{ "page_size", &changed.page_size },
	};

	for (size_t i = 0; i < TPU_COUNT(settings); i++)
		if (!read_amount(call, settings[i].name, settings[i].value))
			return NULL;
	if (get(call->body, "notice_seconds"))
		changed.notice_time = notice_seconds > 0 ? clock_now() + notice_seconds : 0;
	*call->world = changed;
	return acknowledge(true);
}

static json_object *add_fault(struct call *call)
{
	if (!call->body)
		return acknowledge(refuse(&call->refusal, REFUSED_INVALID, "A fault needs a body"));
	return acknowledge(faults_add(call->body, &call->refusal));
}

static json_object *clear_faults(struct call *call)
{
	(void)call;
	faults_clear();
	operations_release_held();
	return acknowledge(true);
}

static json_object *list_events(struct call *call)
{
	json_object *n_seen = get(call->query, "after");

	return n_seen ? journal_follow(json_object_get_int64(n_seen)) : journal_report();
}

json_object *control_handle(struct call *call, const char *path)
{
	static const struct route routes[] = {
		{ "GET", "slices", list_slices },        { "GET", "events", list_events },
		{ "POST", "hosts/*", change_host },      { "POST", "cubes/*", change_cube },
		{ "POST", "settings", change_settings }, { "POST", "faults", add_fault },
		{ "DELETE", "faults", clear_faults },    { 0 },
	};
	const struct route *route = route_match(routes, path, call);

	return route ? route->handle(call)
		     : acknowledge(refuse_unknown(&call->refusal, "emulator", path));
}
